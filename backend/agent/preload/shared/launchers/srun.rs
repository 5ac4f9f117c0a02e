//! Slurm's `srun`.

use super::row::{Launcher, Options, RankVariables};

pub static SRUN: Launcher = Launcher {
    name: "srun",
    title: "Slurm",
    commands: "srun",
    beside: "",
    daemons: "",
    pmi: None,
    replaces_remote_variables: false,
    ranks: RankVariables {
        sign: "SLURM_STEP_NUM_TASKS",
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        local_rank: "SLURM_LOCALID",
        world: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
        instance: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
    options: Options {
        letters: Some("AbBcCdDeFGiJLmMnNopqrStTwWx"),
        with_value: "accel-bind account acctg-freq autocomplete bb bbf bcast-exclude begin chdir \
            cluster cluster-constraint clusters comment constraint container container-env \
            container-id container-image container-mounts container-name container-save \
            container-type container-unshare container-workdir context core-spec cores-per-socket \
            cpu-bind cpu_bind cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot dependency \
            distribution epilog error exclude export extra extra-node-info gid gpu-bind gpu-freq \
            gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags het-group hint \
            ignore-signals input job-name jobid licenses mail-type mail-user mcs-label mem \
            mem-bind mem_bind mem-per-cpu mem-per-gpu mem-update mincpus mpi msg-timeout network \
            nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node \
            ntasks-per-socket ntasks-per-tres open-mode output pack-group partition power prefer \
            priority profile prolog qos relative reservation resources runtime segment signal \
            slurmd-debug sockets-per-node switches task-epilog task-prolog tasks-per-node \
            thread-spec threads threads-per-core time time-min tmp treewidth tres-bind \
            tres-per-task uid wait wckey",
        without_value: "async bcast compress consolidate-segments contiguous debugger-test \
            disable-status exact exclusive external-launcher get-user-env help hold immediate \
            interactive kill-on-bad-exit label multi-prog nice no-allocate no-kill oom-kill-step \
            overcommit overlap oversubscribe parsable preserve-env propagate pty quiet \
            quit-on-interrupt reboot resv-ports send-libs spread-job spread-segments stepmgr \
            test-only unbuffered usage use-min-nodes verbose version wait-for-children whole x11",
        tasks: "n ntasks",
        node_count: "N nodes",
        hosts: "w nodelist",
        host_files: "F nodefile",
        output_files: &[
            ("e error", "SRUN_ERROR SLURM_STDERRMODE"),
            ("o output", "SRUN_OUTPUT SLURM_STDOUTMODE"),
        ],
        export_lists: "export",
        // Without -K, the others would wait for a rank that has died.
        one_rank_a_node: &["-N COUNT", "-n COUNT", "-w HOSTLIST", "--ntasks-per-node=1", "-K"],
        ..Options::NONE
    },
};
