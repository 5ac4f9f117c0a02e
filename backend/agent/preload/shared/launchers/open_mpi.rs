//! Open MPI's `mpirun`, over ORTE or PRRTE.

use super::row::{Launcher, Options, RankVariables};

pub static OPEN_MPI: Launcher = Launcher {
    name: "mpirun",
    title: "Open MPI",
    commands: "orterun prterun prte mpirun.openmpi mpiexec.openmpi",
    beside: "ompi_info",
    daemons: "orted prted",
    pmi: Some("pmix"),
    replaces_remote_variables: false,
    ranks: RankVariables {
        sign: "OMPI_COMM_WORLD_RANK",
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
        world: &["PMIX_NAMESPACE"],
        instance: &["OMPI_FILE_LOCATION"],
    },
    options: Options {
        with_value: "H N add-host add-hostfile am app arch bind-to bindto c cartofile cf cpu-list \
            cpu-set cpus-per-proc cpus-per-rank debugger default-hostfile display dvm file hnp \
            host hostfile initial-errhandler launch-agent machinefile map-by mapby max-restarts \
            max-vm-size memory-alloc-kinds n np npernode npersocket ompi-server output \
            output-directory output-filename path personality pmix-prefix ppr prefix \
            preload-files pset rank-by rankby rankfile report-events report-pid report-uri rf \
            rtos runtime-options slot-list soft spawn-timeout stdin stream-buffering timeout \
            tmpdir tune wd wdir with-ft x xml-file xterm",
        with_name_and_value: "mca gmca omca gomca prtemca gprtemca pmixmca gpmixmca",
        tasks: "n np c",
        hosts: "H host",
        host_files: "hostfile machinefile default-hostfile",
        command_files: "app",
        exports: "x",
        parameters: &[
            ("mca gmca omca gomca", "OMPI_MCA_"),
            ("prtemca gprtemca", "PRTE_MCA_"),
            ("pmixmca gpmixmca", "PMIX_MCA_"),
        ],
        one_rank_a_node: &["--host NAMES", "-np COUNT", "--map-by node"],
        ..Options::NONE
    },
};
