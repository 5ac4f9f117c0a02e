//! Any other launcher. Its options are not known, and its ranks only by the PMI that they speak.

use super::row::{Launcher, Options, RankVariables};

pub static OTHER: Launcher = Launcher {
    name: "pmix",
    title: "options not known",
    commands: "mpirun* mpiexec* oshrun aprun jsrun",
    beside: "",
    daemons: "",
    pmi: None,
    replaces_remote_variables: true,
    ranks: RankVariables {
        sign: "PMIX_RANK",
        rank: "PMIX_RANK",
        size: "PMIX_SIZE",
        local_rank: "PMIX_LOCAL_RANK",
        world: &["PMIX_NAMESPACE"],
        instance: &["PMIX_NAMESPACE"],
    },
    options: Options::NONE,
};

pub static OTHER_PMI: Launcher = Launcher {
    name: "pmi",
    commands: "",
    ranks: RankVariables {
        sign: "PMI_RANK",
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        local_rank: "PMI_LOCAL_RANK",
        world: &["PMI_JOBID"],
        instance: &["PMI_JOBID"],
    },
    options: Options::NONE,
    ..OTHER
};
