//! Telling a launcher's options from its program.

use launchwatch_agent::launchers::CommandLine;
use launchwatch_agent::observe::settings::public_options;
use proptest::prelude::*;

fn launcher(line: &str) -> CommandLine {
    CommandLine::at(None, line.split(' ').map(String::from).collect())
}

fn shown(command: &CommandLine) -> Option<String> {
    public_options(command, &[], &Default::default())
}

#[test]
fn options_end_where_the_program_begins() {
    let cases = [
        ("srun -N2 -n 4 --mpi pmix -lK app -n 9", "-N2 -n 4 --mpi pmix -lK", Some(4)),
        (
            "srun -ln4 --exclusive --cpu-bind=cores -- app",
            "-ln4 --exclusive --cpu-bind=cores",
            Some(4),
        ),
        ("srun -n1 app x : -n2 other y", "-n1 -n2", Some(3)),
        (
            "srun --export=ALL,A=1 --comment hi --export UCX_TLS=tcp app",
            "--export … --comment … --export UCX_TLS=tcp",
            None,
        ),
        (
            "srun --part gpu --expo=A=1 --comm hi --db-token=abc --bcast app -n 9",
            "--part gpu --export … --comment … --db-token … --bcast",
            None,
        ),
        ("srun --accel-bind g --treewidth 4 --wh app", "--accel-bind g --treewidth 4 --wh", None),
        ("orterun -xA=1 -xUCX_TLS=tcp app", "-x … -xUCX_TLS=tcp", None),
        (
            "orterun -np 2 -mca pml ucx --map-by ppr:1:node app --np 3",
            "-np 2 -mca pml ucx --map-by ppr:1:node",
            Some(2),
        ),
        (
            "mpiexec.hydra -genv A 1 -genv FI_PROVIDER=tcp -l -ppn 1 app",
            "-genv … -genv FI_PROVIDER=tcp -l -ppn 1",
            None,
        ),
    ];
    for (line, options, tasks) in cases {
        let launcher = launcher(line);
        assert_eq!(shown(&launcher).unwrap(), options);
        assert_eq!(
            (launcher.program_words()[0].as_str(), launcher.tasks()),
            ("app", tasks),
            "{line}"
        );
    }
}

#[test]
fn hosts_are_read_in_each_launchers_spelling() {
    assert_eq!(launcher("srun -w cn[01-02],gpu1 app").hosts(), ["cn01", "cn02", "gpu1"]);
    assert_eq!(launcher("orterun -H me@a:4,10.0.0.2:2,+n1 app").hosts(), ["a", "10.0.0.2"]);
    assert_eq!(launcher("mpiexec.hydra -hosts a:2,b app").hosts(), ["a", "b"]);
}

#[test]
fn programs_are_read_from_the_files_that_list_them() {
    let folder = tempfile::tempdir().unwrap();
    let parts = "# two parts\r\n-host a -n 1 ./app --private\r\n\r\n-host b -n 2 ./other\r\n";
    for (start, text, hosts, tasks) in [
        ("srun -n3 --multi-prog", "# tasks\n0 ./app --private\n1-2 ./other\n", &[][..], 3),
        ("mpirun.openmpi --app", parts, &["a", "b"], 3),
        ("mpiexec.hydra -configfile", parts, &["a", "b"], 3),
    ] {
        let file = folder.path().join("list");
        std::fs::write(&file, text).unwrap();
        let words = start.split(' ').map(String::from).chain([file.display().to_string()]);
        let launcher = CommandLine::find(words.collect());
        assert_eq!((&*launcher.program_words()[0], launcher.tasks()), ("./app", Some(tasks)));
        assert_eq!(launcher.hosts(), hosts);
        assert!(!shown(&launcher).unwrap().contains("private"));
    }
}

proptest! {
    #[test]
    fn no_argument_of_the_program_is_ever_reported(
        name in "srun|orterun|mpiexec\\.hydra",
        options in "( (-n 2|--unheard-of|--unheard-of 7|-l|-v|--wait=3)){0,5}",
        arguments in "( (-n |--mca |-x |--|-|--export=)?private[=a-z]{0,3}){0,5}",
    ) {
        let shown = shown(&launcher(&format!("{name}{options} app{arguments}")));
        prop_assert!(!shown.unwrap_or_default().contains("private"));
    }

    #[test]
    fn any_command_line_can_be_read(name in "srun|orterun|mpiexec\\.hydra", words in "( (-{0,2}[nwxHé=:\\[,1]{0,4}|--mca|-genv)){0,6}") {
        let launcher = launcher(&format!("{name}{words}"));
        shown(&launcher);
        launcher.hosts();
        prop_assert!(launcher.options.iter().all(|option| option.words.end <= launcher.words.len()));
    }
}
