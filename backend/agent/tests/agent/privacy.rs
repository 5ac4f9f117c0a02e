//! What leaves the node, and who on the node can read it.

use proptest::prelude::*;
use serde_json::json;

use crate::mock::Mood;
use crate::site::{Site, TOKEN, mode};

#[test]
fn only_the_launch_stacks_own_words_and_tuning_are_reported() {
    let site = Site::with_mpi();
    let error = "[cn01:04242] PMIX ERROR: OUT-OF-RESOURCE in file client/pmix_client.c at line 7";
    let work = format!("echo private-output; echo \"{error} $DB_PASSWORD\" >&2 # private-argument");
    let variables = "PRIVATE_NAME=private-value DB_PASSWORD=private-password UCX_TLS=tcp \
        UCX_IB_PKEY=0x8001 I_MPI_AUTH_KEY=private-key FI_PROXY=https://me:private-word@proxy \
        UCX_COPY=$LAUNCHWATCH_TOKEN OMPI_MCA_orte_precondition_transports=private-transport \
        OMPI_MCA_ess_base_jobid=77";
    let options = "-x PRIVATE_EXPORT=private-export -x UCX_RNDV_THRESH=8k --mca btl self,tcp";
    let report = site.report_of(&format!("{variables} $run mpirun {options} ./app '{work}'"));

    let sent = json!(site.server.stored()).to_string();
    assert!(!sent.to_lowercase().contains("private") && !sent.contains(TOKEN), "{report:#}");
    assert_eq!(report["outcome"], "degraded", "{report:#}");
    assert!(report["output"].as_str().unwrap().starts_with(error));
    assert_eq!(report["launcher_args"], "-x … -x UCX_RNDV_THRESH=8k --mca btl self,tcp");
    let settings = json!({
        "OMPI_MCA_btl": "self,tcp", "UCX_IB_PKEY": "0x8001", "UCX_RNDV_THRESH": "8k", "UCX_TLS": "tcp",
    });
    assert_eq!(report["settings"], settings);
}

#[test]
fn a_site_script_gives_away_none_of_its_arguments() {
    let site = Site::new();
    site.script("site-launch", "exit 1");
    let report = site.report_of("$run site-launch --input private-file private-word");
    assert!(!report.to_string().contains("private"), "{report:#}");
    assert_eq!(report["launcher"], "site-launch");
}

#[test]
fn a_token_from_a_file_reaches_only_the_server() {
    let site = Site::with_mpi();
    site.write("secrets/token", &format!("{TOKEN}\n"));
    site.configure("token_file = '~/secrets/token'");
    let look = "env; cat $LAUNCHWATCH_MARKERS/*; cat /proc/$AGENT/cmdline";
    let seen = site.succeed(&format!(
        "unset LAUNCHWATCH_TOKEN; export AGENT=$$; exec $run mpirun ./app '{look}'"
    ));
    assert!(seen.contains("entered\t") && !seen.contains(TOKEN), "{seen}");
    site.wait_for("ok");
    assert!(site.server.record.lock().unwrap().tokens.iter().all(|token| token == TOKEN));
}

#[test]
fn markers_and_spool_are_private_whatever_the_umask() {
    let site = Site::with_mpi();
    site.server.set(Mood::Answering("503 Down", ""));
    let modes = "stat -c %a $LAUNCHWATCH_MARKERS $LAUNCHWATCH_MARKERS/*";
    assert_eq!(site.succeed(&format!("umask 0; $run mpirun ./app '{modes}'")), "700\n600\n");
    site.fail("launchwatch-agent flush");
    assert_eq!(mode(&site.path(".local/state/launchwatch")), 0o700);
    assert_eq!(mode(&site.spooled()[0]), 0o600);
    let markers = site.path(".local/state/launchwatch/markers");
    crate::site::eventually("no markers left", || markers.read_dir().unwrap().next().is_none());
}

#[test]
fn a_link_in_the_shared_temporary_directory_is_not_followed() {
    let site = Site::new();
    site.succeed("mkdir elsewhere; ln -s elsewhere launchwatch-$(id -u); HOME=/dev/null $run true");
    site.wait_for("ok");
    assert_eq!(site.path("elsewhere").read_dir().unwrap().count(), 0);
}

/// Every input that a launch has, with `{}` where a secret goes.
const VARIABLES: [&str; 7] = [
    "UCX_NET_DEVICES='a{}'",
    "OMPI_MCA_btl='{}'",
    "SLURM_JOB_ID=5 SLURM_JOB_PARTITION='{}'",
    "SLURM_JOB_ID='{}' SLURM_NODELIST='{}'",
    "SLURM_JOB_ID=5 SLURM_ARRAY_JOB_ID='{}'",
    "PMIX_VERSION='{}'",
    "SLURM_MPI_TYPE='{}'",
];
const OPTIONS: [&str; 7] = [
    "-H '{}'",
    "--wdir '/runs/{}'",
    "-x 'UCX_TLS={}'",
    "--mca '{}' 1",
    "--mca btl '{}'",
    "--hostfile hosts",
    "--tune tuning",
];
const MESSAGES: [&str; 6] = [
    "slurmstepd: error: execve(): /runs/{}: No such file or directory",
    "slurmstepd: error: couldn't chdir to `/runs/{}': No such file or directory",
    "ssh: connect to host {} port 22: Connection refused",
    "app: error while loading shared libraries: lib{}.so: cannot open shared object file",
    "[{}:04242] PMIX ERROR: UNREACHABLE in file {} at line 7",
    "SITE: {}",
];
const ENDINGS: [&str; 3] = ["exit 0", "exit 1", "sleep 0.1; kill $AGENT; sleep 1"];
const HOLDERS: [&str; 4] = [
    "API_TOKEN='{}'",
    "db_password='{}'",
    "SSH_KEY='first line\n{}'",
    "DATABASE_URL='pg://me:{}@db/x'",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 20, ..ProptestConfig::default() })]

    #[test]
    fn no_byte_that_is_sent_holds_a_secret_from_any_input(
        // The second is in the stack's own words, which the filter of output lets through.
        secret in "zq[a-z0-9]{6,12}|timeout[0-9]{4}",
        holder in prop::sample::select(&HOLDERS[..]),
        variables in prop::sample::subsequence(&VARIABLES[..], 0..=7),
        options in prop::sample::subsequence(&OPTIONS[..], 0..=7),
        messages in prop::sample::subsequence(&MESSAGES[..], 1..=6),
        ending in prop::sample::select(&ENDINGS[..]),
    ) {
        let (site, planted) = (Site::with_mpi(), |text: &str| text.replace("{}", &secret));
        site.configure("signatures = ['site.toml']");
        site.write(".config/launchwatch/site.toml", "prefixes = ['SITE:']");
        site.write("hosts", &secret);
        site.write("tuning", &planted("-x FI_PROVIDER={}"));
        site.write("messages", &planted(&(messages.join("\n") + "\n")));
        site.succeed(&planted("cp app {}"));
        let (variables, options) = (variables.join(" "), options.join(" "));
        site.report_of(&planted(&format!(
            "export AGENT=$$ {holder} {variables}; exec $run mpirun {options} ./{{}} 'cat messages; {ending} # {{}}'"
        )));
        let sent = site.server.record.lock().unwrap().bodies.clone();
        prop_assert!(!sent.contains(&secret) && !sent.contains(TOKEN), "{sent}");
    }
}
