//! Programs that a preloaded library is known to break.

use serde_json::json;

use crate::outcomes::assert_has;
use crate::site::{Site, text};

const RUN: &str = "$run mpirun";

#[test]
fn a_program_built_with_address_sanitizer_runs_and_is_observed() {
    let site = Site::with_mpi();
    site.compile("app.c", "-fsanitize=address -o checked -L. -lmpi -Wl,-rpath,$ORIGIN");
    for wrapper in ["", "env ASAN_OPTIONS=detect_leaks=0"] {
        let report =
            site.report_of(&format!("ASAN_OPTIONS=detect_leaks=0 {RUN} -n 2 {wrapper} ./checked"));
        assert_has(&report, json!({"outcome": "ok", "exit_code": 0, "observed": "communication"}));
    }
}

#[test]
fn a_weak_mpi_init_is_null_unless_there_is_an_mpi() {
    let site = Site::with_mpi();
    for options in ["-o weak", "-o weak -Wl,-z,now,-z,relro", "-o weak -fPIC -no-pie"] {
        site.compile("weak.c", options);
        assert_eq!(site.succeed(&format!("{RUN} ./weak")), "serial\n", "{options}");
    }
    site.compile("weak.c", "-o weak -Wl,--no-as-needed -L. -lmpi -Wl,-rpath,$ORIGIN");
    assert_eq!(site.succeed(&format!("{RUN} ./weak")), "parallel 0\n");
}

#[test]
fn a_profiler_still_wraps_mpi_whether_preloaded_or_linked() {
    let site = Site::with_mpi();
    site.compile("profiler.c", "-shared -fPIC -o libprofiler.so");
    site.compile("app.c", "-o linked -L. -lprofiler -Wl,--no-as-needed -lmpi -Wl,-rpath,$ORIGIN");
    for line in [format!("LD_PRELOAD=./libprofiler.so {RUN} ./app"), format!("{RUN} ./linked")] {
        assert_eq!(site.report_of(&format!("{line} >out"))["observed"], "communication");
        assert_eq!(site.read("out"), "profiled\n");
    }
}

#[test]
fn an_mpi_that_is_loaded_privately_is_found_and_remembered() {
    let site = Site::with_mpi();
    site.compile("app.c", "-shared -fPIC -o module.so -L. -lmpi -Wl,-rpath,$ORIGIN");
    site.compile("private.c", "-o interpreter -ldl");
    site.succeed("chmod -x module.so");
    let line = format!("{RUN} -n 2 ./interpreter ./module.so");
    let good = site.report_of(&line);
    assert_has(&good, json!({"outcome": "ok", "observed": "communication"}));
    site.script("mpirun", "exit 1");
    assert_eq!(site.report_of(&line)["versions"]["mpich"], "9.1rc2");
}

#[test]
fn each_module_gets_its_own_mpi_init_where_a_serial_stand_in_is_loaded_too() {
    let site = Site::with_mpi();
    site.compile("serial.c", "-shared -fPIC -o libserial.so");
    for name in ["mpi", "serial"] {
        site.compile(
            "app.c",
            &format!("-shared -fPIC -o {name}.so -L. -l{name} -Wl,-rpath,$ORIGIN"),
        );
    }
    site.compile("private.c", "-o interpreter -ldl");
    for (first, used, printed) in [("serial", "mpi", ""), ("mpi", "serial", "serial\n")] {
        let line = format!("OPEN_FIRST=./{first}.so {RUN} ./interpreter ./{used}.so");
        assert_eq!(site.succeed(&line), printed);
    }
}

#[test]
fn a_container_is_quiet_whichever_call_starts_its_program() {
    let site = Site::with_mpi();
    site.compile("container.c", "-o container");
    // Some systems give users no namespaces.
    let expected = site.shell("LD_PRELOAD= ./container system").stdout;
    for call in ["system", "execl", "fexecve"] {
        let printed = site.shell(&format!("{RUN} ./container {call} 2>&1")).stdout;
        assert_eq!(text(&printed), text(&expected), "{call}");
    }
}

#[test]
fn a_thread_with_the_smallest_stack_can_start_a_program() {
    let site = Site::with_mpi();
    site.compile("small_stack.c", "-o small -pthread");
    site.compile("serial.c", "-static -o static -Wl,--defsym=main=MPI_Init");
    assert_eq!(site.succeed(&format!("{RUN} ./small ./static")), "serial\n");
}

#[test]
fn a_python_program_that_never_started_has_the_mpi_of_its_mpi4py() {
    let site = Site::with_mpi();
    // A simulated interpreter, which answers every question with its search path.
    site.succeed("mkdir -p bin packages/mpi4py solver");
    site.compile("python.c", "-o bin/python3.12");
    site.compile(
        "app.c",
        "-shared -fPIC -o packages/mpi4py/MPI.abi3.so -L. -lmpi -Wl,-rpath,$ORIGIN/../..",
    );
    site.script("mpirun", "exit 1");
    site.write("main.py", "#!/usr/bin/env python3.12\nimport os, solver.grid as grid\n");
    site.write("solver/grid.py", "from . import halo\n");
    site.write("solver/halo.py", "try: from mpi4py import MPI\n");
    site.write("serial.py", "import serial  # no mpi4py\n");
    site.succeed("chmod +x main.py");
    for (program, version) in [
        ("python3.12 -u main.py", json!("9.1rc2")),
        ("./main.py", json!("9.1rc2")),
        ("env A=1 python3.12 -m mpi4py serial.py", json!("9.1rc2")),
        ("python3.12 -c 'import sys; import mpi4py.MPI'", json!("9.1rc2")),
        ("python3.12 serial.py main.py", json!(null)),
    ] {
        let report = site.report_of(&format!("$run mpirun {program}"));
        assert_eq!(report["versions"]["mpich"], version, "{program}");
    }
}

#[test]
fn a_limit_on_file_size_neither_kills_the_ranks_nor_makes_them_hung() {
    let site = Site::with_mpi();
    for (blocks, observed) in [(2000, "communication"), (0, "nothing")] {
        let work = format!("sh -c 'ulimit -f {blocks}; exec ./app \"sleep 3\"'");
        let report = site.report_of(&format!("$impatient mpirun -n 2 {work}"));
        assert_has(&report, json!({"outcome": "ok", "exit_code": 0, "observed": observed}));
    }
    assert!(site.server.stored().iter().all(|report| report["outcome"] != "hung"));
}

#[test]
fn output_past_the_limit_on_file_size_ends_the_launcher_as_it_would() {
    let site = Site::new();
    let status =
        |run| site.succeed(&format!("ulimit -c 0; ulimit -f 2000; {run} yes >out; echo $?"));
    assert_eq!(status("$run"), status(""));
}

#[test]
fn dlsym_finds_mpi_only_where_there_is_one_and_that_one_is_observed() {
    let site = Site::with_mpi();
    site.compile("finder.c", "-o finder -ldl");
    for name in ["MPI_Init", "PMPI_Init_thread", "MPI_Finalize", "PMIx_Abort"] {
        assert_eq!(
            site.succeed(&format!("{RUN} ./finder {name}")),
            "0 0 0, with a reason\n",
            "{name}"
        );
    }
    assert_eq!(site.succeed(&format!("LD_PRELOAD=./libmpi.so {RUN} ./finder MPI_Init")), "1 1 1\n");
    site.succeed("launchwatch-agent flush");
    let opened = format!("{RUN} -n 2 ./finder MPI_Init ./libmpi.so");
    let good = site.report_of(&opened);
    assert_has(&good, json!({"outcome": "ok", "observed": "communication"}));
    assert_eq!(good["versions"]["mpich"], "9.1rc2");
    assert_eq!(site.report_of(&format!("ALONE=1 {opened}"))["signature"], "worlds-of-one");
}

#[test]
fn a_users_own_hooks_still_reach_the_next_library_wherever_they_are_loaded() {
    let site = Site::with_mpi();
    site.compile("interposer.c", "-shared -fPIC -o first.so -DNAME=\"first\" -ldl");
    site.compile("interposer.c", "-shared -fPIC -o last.so -DNAME=\"last\" -DHOOKS_DLSYM -ldl");
    for list in ["./first.so:$LD_PRELOAD:./last.so", "./first.so:./last.so:$LD_PRELOAD"] {
        let report = site.report_of(&format!("{RUN} sh -c 'LD_PRELOAD={list} ./app' >out"));
        assert_eq!(
            (&*site.read("out"), &report["observed"]),
            ("first\nlast\n", &"communication".into())
        );
    }
}

/// A shell under this name passes for the compiled launcher, and `-c` gives it its work.
fn with_compiled_srun() -> Site {
    let site = Site::with_mpi();
    site.succeed("mkdir bin; cp /bin/sh bin/srun");
    site
}

#[test]
fn the_loader_does_not_complain_on_a_node_that_lacks_the_library() {
    let site = with_compiled_srun();
    // The launcher's variables reach the node by another way than its own exec.
    site.succeed("$run srun -c 'export -p' >variables; rm -r .local/state/launchwatch/lib*");
    assert!(site.read("variables").contains("LD_PRELOAD"));
    assert_eq!(site.succeed(". ./variables; sh -c './app \"/bin/echo out\"' 2>&1"), "out\n");
}

#[test]
fn a_task_has_its_own_search_path_and_may_replace_it() {
    let site = with_compiled_srun();
    let work = r#"srun -c 'mpirun sh -c "echo \${LD_LIBRARY_PATH-unset}; LD_LIBRARY_PATH=/own ./app"' >out"#;
    for (variable, printed) in [("LD_LIBRARY_PATH=/a::/b", "/a::/b\n"), ("", "unset\n")] {
        let seen = site.report_of(&format!("{variable} $run {work}"));
        assert_eq!((&*site.read("out"), &seen["observed"]), (printed, &"communication".into()));
    }
}

#[test]
fn the_library_is_passed_on_only_to_programs_that_can_load_it() {
    let site = Site::with_mpi();
    site.compile("wrapper.c", "-static -o static");
    site.script("srun", "echo \"[$LD_PRELOAD]\"");
    let gone = "rm $LD_PRELOAD; for way in '' env 'timeout 9' xargs; do $way srun; done";
    assert_eq!(
        site.succeed(&format!("{RUN} sh -c \"{}\" 2>&1", gone.replace('$', "\\$"))),
        "[]\n".repeat(4)
    );
    assert_eq!(
        site.succeed(&format!("LD_PRELOAD=./libmpi.so {RUN} ./static")),
        "wrapper\n[./libmpi.so]\n"
    );
}

#[test]
fn apptainer_passes_the_library_on_only_where_it_shows_it() {
    let site = Site::new();
    site.succeed("cp /bin/sh apptainer; echo 'echo $LD_PRELOAD' >show");
    for (variable, option, is_shown) in [
        ("", "--nv", true),
        ("", "-ec", false),
        ("", "-H/scratch", false),
        ("APPTAINER_CONTAIN=1", "", false),
        ("LAUNCHWATCH_STATE_DIR=$HOME/state HOME=$HOME/deeper", "", false),
    ] {
        let printed = site.succeed(&format!("{variable} {RUN} ./apptainer show {option}"));
        assert_eq!(printed.contains("liblaunchwatch"), is_shown, "{variable}{option}");
    }
}

#[test]
fn an_export_keeps_what_the_user_gave_and_the_programs_arguments_stay_as_typed() {
    let site = Site::new();
    site.succeed("mkdir bin; cp /bin/echo bin/srun");
    let printed =
        site.shell(r"$run srun -J --export=job --expo A=$(printf '\377') app --export=B").stdout;
    let typed = b"-J --export=job --expo A=\xff,LAUNCHWATCH_MARKERS,";
    assert!(
        printed.starts_with(typed) && printed.ends_with(b" app --export=B\n"),
        "{}",
        text(&printed)
    );
    assert_eq!(site.succeed("$run srun --export=ALL,A=1 app"), "--export=ALL,A=1 app\n");
}

#[test]
fn a_damaged_library_is_replaced() {
    let site = Site::with_mpi();
    site.succeed(
        "$run true; truncate -s 5000 .local/state/launchwatch/*.so; launchwatch-agent flush",
    );
    assert_eq!(site.report_of(&format!("{RUN} ./app"))["observed"], "communication");
}

#[test]
fn programs_that_submit_a_job_do_not_pass_the_library_on() {
    let site = Site::with_mpi();
    for name in ["qsub", "sbatch"] {
        site.succeed(&format!("cp /bin/sh {name}"));
        let line = format!("LD_PRELOAD=./libmpi.so {RUN} ./{name} -c 'echo $LD_PRELOAD'");
        assert_eq!(site.succeed(&line), "./libmpi.so\n");
    }
}

#[test]
fn opting_out_leaves_the_environment_exactly_as_it_was() {
    let site = Site::new();
    let same = |prefix: &str, option: &str| {
        let ours = site.succeed(&format!("{prefix} launchwatch-agent run {option} env | sort"));
        assert_eq!(ours, site.succeed(&format!("{prefix} env | sort")));
    };
    same("LAUNCHWATCH_DISABLE=1", "");
    same("LAUNCHWATCH_PRELOAD=off", "");
    same("", "--no-preload");
    site.configure("preload = false");
    same("", "");
    site.succeed("launchwatch-agent flush");
    assert_eq!(site.launches().len(), 3);
}
