//! PBS Professional and OpenPBS.

use super::super::environment::variable;
use super::super::file::{File, assignments, joined};
use super::row::{Installed, MAX_VERSION_BYTES, Scheduler};

pub static PBS: Scheduler = Scheduler {
    name: "pbs",
    job: "PBS_JOBID",
    submission: "PBS_ARRAY_ID",
    partition: "PBS_QUEUE",
    node_list: "",
    node_file: "PBS_NODEFILE",
    installed,
};

/// From the file in which PBS notes its version when it first starts after an upgrade. Only root
/// can read `pbs_mom`, so the build is that of `qstat`.
fn installed() -> Option<Installed> {
    let (mut conf, mut version) = ([0; 4096], [0; MAX_VERSION_BYTES - 1]);
    let path = joined(&[variable("PBS_CONF_FILE").unwrap_or(b"/etc/pbs.conf")]);
    let conf = File::open(&path)?.read(0, &mut conf);
    let under = |name: &[u8], file: &[u8]| {
        let (_, folder) = assignments(conf).filter(|(key, _)| *key == name).last()?;
        File::open(&joined(&[folder, file]))
    };
    let version = under(b"PBS_HOME", b"/pbs_version")?.read(0, &mut version).trim_ascii();
    let qstat = under(b"PBS_EXEC", b"/bin/qstat")?;
    version.first()?.is_ascii_digit().then(|| Installed::new(version, &qstat))
}
