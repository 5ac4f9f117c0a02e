//! Hydra, the `mpiexec` of MPICH, Intel MPI and MVAPICH.

use super::row::{Launcher, Options, RankVariables};

pub static HYDRA: Launcher = Launcher {
    name: "hydra",
    title: "Hydra",
    commands: "mpiexec.hydra* mpirun.mpich mpiexec.mpich",
    beside: "mpiexec.hydra",
    daemons: "hydra_pmi_proxy hydra_bstrap_proxy pmi_proxy",
    pmi: Some("pmi"),
    replaces_remote_variables: true,
    ranks: RankVariables {
        sign: "MPI_LOCALRANKID",
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        local_rank: "MPI_LOCALRANKID",
        world: &["PMI_SPAWNED"],
        instance: &["PMI_FD"],
    },
    options: Options {
        with_value: "bind-to binding bootstrap bootstrap-exec bootstrap-exec-args branch-count \
            configfile demux envexcl envlist errfile errfile-pattern f genvexcl genvlist \
            gpus-per-proc grr gtool gtoolfile gwdir host hostfile hostlist hosts hosts-group iface \
            launcher launcher-exec localhost machine machinefile map-by membind memory-alloc-kinds \
            n nameserver np order-nodes outfile outfile-pattern path perhost pmi ppn \
            prepend-pattern rmk s topolib umask usize wdir",
        with_name_and_value: "genv env",
        tasks: "n np",
        hosts: "host hosts hostlist",
        host_files: "f hostfile machinefile machine",
        host_file_variables: "HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE",
        command_files: "configfile",
        output_files: &[("errfile-pattern errfile", ""), ("outfile-pattern outfile", "")],
        exports: "genv env",
        export_lists: "genvlist envlist",
        one_rank_a_node: &["-hosts NAMES", "-n COUNT", "-ppn 1"],
        ..Options::NONE
    },
};
