//! The config file, parameter files and `doctor`.

use launchwatch_agent::config::Config;
use serde_json::json;

use crate::site::{Site, TOKEN};

#[test]
fn a_config_file_is_enough_as_an_editor_may_save_it() {
    let site = Site::new();
    let url = &site.server.url;
    site.configure(&format!(
        "\u{feff}url = '{url}/'\r\ntoken = '{TOKEN}'\r\ncluster = 'beta'\r\nhang_after = 90\r\n"
    ));
    site.succeed("unset LAUNCHWATCH_URL LAUNCHWATCH_TOKEN LAUNCHWATCH_CLUSTER; $run true");
    assert_eq!(site.wait_for("ok")["cluster"], "beta");
}

#[test]
fn a_broken_config_spares_the_launch_and_is_explained_without_the_token() {
    let site = Site::new();
    for (text, cause) in [
        ("\ntokn = 'private'", "line 2: unknown field `tokn`"),
        ("token = private", "line 1"),
        ("token = 271828182845", "line 1: expected a string"),
        ("token = 271828182845904523536028", "line 1"),
        ("token = ['private']", "line 1: expected a string"),
        ("rollout = 'private, expected private'", "line 1: expected struct"),
    ] {
        site.configure(text);
        let output = site.shell("$run echo out");
        assert_eq!((&*output.stdout, &*output.stderr), (&b"out\n"[..], &b""[..]));
        for command in ["doctor", "flush"] {
            let said = site.fail(&format!("launchwatch-agent {command}"));
            assert!(said.contains(cause) && said.contains("agent.toml"), "{said}");
            assert!(!said.contains("private") && !said.contains("271828"), "{said}");
        }
    }
}

#[test]
fn a_site_adds_libraries_variables_and_signatures() {
    let site = Site::with_mpi();
    site.compile("profiler.c", "-shared -fPIC -Wl,-soname,libmlsl.so.1 -o libmlsl.so.2018.3.1");
    site.succeed("ln -s libmlsl.so.2018.3.1 libmlsl.so.1");
    site.compile("app.c", "-o app -L. -l:libmlsl.so.1 -Wl,--no-as-needed -lmpi -Wl,-rpath,$ORIGIN");
    site.configure("variables = ['MLSL_*']\nsignatures = ['errors']\n[[library]]\nname = 'mlsl'\nfile = 'libmlsl.so'");
    let signature = "prefixes = ['MLSL:']\n[[signature]]\nid = 'mlsl-servers'\ntitle = 'Too few servers'\n\
        explanation = 'Some did not start.'\nadvice = 'Ask for fewer.'\nstage = 'spawn'\n\
        match = ['endpoint server is missing']\nexample = 'MLSL: endpoint server is missing'";
    site.write(".config/launchwatch/errors/mlsl.toml", signature);
    let line = "MLSL_NUM_SERVERS=4 MLSL_API_TOKEN=x $run mpirun ./app 'echo MLSL: endpoint server is missing'";
    let report = site.report_of(line);
    assert_eq!(report["versions"]["mlsl"], "2018.3.1");
    assert_eq!(report["settings"], json!({"MLSL_NUM_SERVERS": "4"}));
    assert_eq!(
        (&report["outcome"], &report["signature"]),
        (&"degraded".into(), &"mlsl-servers".into())
    );
}

#[test]
fn options_come_before_variables_and_variables_before_parameter_files() {
    let site = Site::new();
    site.script("mpirun", "true");
    site.write("etc/openmpi-mca-params.conf", "# site\npml = ob1\nbtl = self\nosc = sm\nmtl=ofi\n");
    site.write(".openmpi/mca-params.conf", "btl = \"self,vader\" # mine\r\nosc = rdma\nmtl = psm2");
    site.write(".pmix/mca-params.conf", "gds = hash");
    let line = "OMPI_MCA_osc=ucx OMPI_MCA_mtl=a $run mpirun --mca mtl ^ofi --prtemca plm ssh ./app";
    let expected = json!({
        "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_osc": "ucx",
        "OMPI_MCA_mtl": "^ofi", "PMIX_MCA_gds": "hash", "PRTE_MCA_plm": "ssh",
    });
    assert_eq!(site.report_of(line)["settings"], expected);
}

#[test]
fn doctor_passes_a_good_set_up_and_names_what_a_bad_one_lacks() {
    let site = Site::new();
    let said = site.succeed("launchwatch-agent doctor");
    assert!(said.contains("accepts the token") && said.contains("loads and is heard"), "{said}");
    assert!(site.launches().is_empty() && !said.contains(TOKEN));
    let faults = [
        ("LAUNCHWATCH_URL=", "no server"),
        ("LAUNCHWATCH_URL=head:8080", "must start with https://"),
        ("LAUNCHWATCH_TOKEN=", "no token"),
        ("HOME=/proc", "state directory /proc/"),
        ("LAUNCHWATCH_STATE_DIR='a b'", "LD_PRELOAD cannot name"),
    ];
    for (fault, cause) in faults {
        let said = site.fail(&format!("{fault} launchwatch-agent doctor"));
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_site_script_that_calls_the_next_srun_does_not_loop() {
    let site = Site::new();
    site.script("srun", "echo real");
    site.succeed("mv bin real && launchwatch-agent shims shims");
    site.script("srun", "echo site; exec $HOME/shims/srun");
    let line =
        "LAUNCHWATCH_DISABLE=1 PATH=$HOME/shims:$HOME/bin:$HOME/real /usr/bin/timeout 20 srun";
    assert_eq!(site.succeed(line), "site\nreal\n");
}

#[test]
fn neither_does_a_compiled_wrapper_wherever_it_stands_on_path() {
    let site = Site::new();
    site.script("srun", "echo real");
    site.succeed("mkdir wrapper; launchwatch-agent shims shims");
    site.compile("wrapper.c", "-o wrapper/srun");
    let line = |path| format!("PATH={path} /usr/bin/timeout 20 srun app");
    for path in ["$HOME/shims:$HOME/wrapper:$HOME/bin", "$HOME/wrapper:$HOME/shims:$HOME/bin"] {
        site.report_of(&format!("{} >out", line(path)));
        assert_eq!(site.read("out"), "wrapper\nreal\n");
    }
    assert!(site.fail(&line("$HOME/shims:$HOME/wrapper")).contains("srun: command not found"));
}

#[test]
fn the_token_file_of_the_environment_comes_before_the_configs_token() {
    let site = Site::new();
    site.write("token", TOKEN);
    site.configure("token = 'that-of-the-config'");
    site.succeed("unset LAUNCHWATCH_TOKEN; LAUNCHWATCH_TOKEN_FILE=token launchwatch-agent doctor");
    assert_eq!(site.server.record.lock().unwrap().tokens, [TOKEN]);
}

#[test]
fn every_path_in_a_config_is_relative_to_its_file() {
    let site = Site::new();
    site.write("etc/agent.toml", "slurmd_log = 'log'\nrollout.off_file = 'off'");
    let config = Config::load(Some(&site.path("etc/agent.toml"))).unwrap();
    assert_eq!(
        [config.slurmd_log, config.rollout.off_file],
        ["etc/log", "etc/off"].map(|name| Some(site.path(name)))
    );
}
