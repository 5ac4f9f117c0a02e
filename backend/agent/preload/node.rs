//! What a task says about itself and its node.

use crate::marker::{Markers, number};
use crate::shared::environment::variable;
use crate::shared::launchers::SRUN;
use crate::shared::libraries::{component, find_object};
use crate::shared::schedulers::{Installed, SCHEDULERS, Scheduler};
use crate::shared::text::file_name;
use crate::task::Task;
use crate::{settings, sockets, sys};

pub fn announce(task: Task, markers: &mut Markers, kind: &str) {
    let is_mpi = |name: &[u8]| component(name).is_some_and(|component| component == b"mpi");
    let has_mpi = find_object(|object| is_mpi(file_name(object.path())).then_some(())).is_some();
    let [size, has_mpi, pid] =
        [task.size.into(), has_mpi.into(), i64::from(sys::getpid())].map(number);
    let (launcher, namespace) = (task.launcher.as_bytes(), sys::link_target(c"/proc/self/ns/pid"));
    markers.add(
        kind,
        &[launcher, size.bytes(), has_mpi.bytes(), task.program, pid.bytes(), namespace.bytes()],
    );
}

/// Gives the scheduler whose job it is.
pub fn describe_job(markers: &mut Markers) -> Option<&'static Scheduler> {
    let is_set = |names: &str| names.split(' ').any(|name| variable(name).is_some());
    let scheduler = SCHEDULERS.into_iter().find(|scheduler| is_set(scheduler.job))?;
    for names in [scheduler.job, scheduler.submission, scheduler.partition] {
        markers.add_variables(names);
    }
    Some(scheduler)
}

#[inline(never)]
pub fn describe(task: Task, markers: &mut Markers) {
    let mut names = [[0; 65]; 6];
    sys::uname(&mut names);
    markers.add("kernel", &[sys::until_nul(&names[2]), sys::until_nul(&names[3])]);
    if let Some(scheduler) = describe_job(markers)
        && let Some(Installed { version, build }) = (scheduler.installed)()
    {
        markers.add("scheduler", &[scheduler.name.as_bytes(), version.bytes(), build.bytes()]);
    }
    sockets::add_addresses(markers);
    settings::add_variables(markers);
    markers.add_variables("PMIX_VERSION");
    // Under other launchers these can be those of the node that ran mpirun.
    if task.launcher == SRUN.name {
        markers.add_variables("SLURM_STEP_ID SLURM_STEP_NODELIST SLURM_MPI_TYPE SLURMD_NODENAME");
    }
}
