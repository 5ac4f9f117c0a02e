//! Which variables and options are reported.

use launchwatch_model::report::{MAX_ENTRIES, MAX_LABEL_BYTES, MAX_VALUE_BYTES};
use launchwatch_model::secrets::{holds_secret, is_secret_name};

use crate::launchers::CommandLine;
use crate::privacy::{Secrets, WITHHELD};
use crate::shared::text::lists;
use crate::shared::tuning::TUNING;
use crate::system::Variables;

/// Set by launchers for each launch, and so present when one launch starts another; or lists of
/// other variables.
const NOT_TUNING: &str = "OMPI_MCA_ess* OMPI_MCA_orte_app_num OMPI_MCA_orte_bound_at_launch \
    OMPI_MCA_orte_ess_* OMPI_MCA_orte_launch OMPI_MCA_orte_node_regex OMPI_MCA_orte_num_* \
    OMPI_MCA_orte_hnp_uri OMPI_MCA_orte_parent_uri OMPI_MCA_orte_local_daemon_uri \
    OMPI_MCA_orte_jobfam_session_dir OMPI_MCA_orte_top_session_dir OMPI_MCA_orte_tmpdir_base \
    OMPI_MCA_orte_precondition_transports OMPI_MCA_initial_wdir OMPI_MCA_num_procs \
    OMPI_MCA_cpu_type OMPI_MCA_PREFIXES OMPI_MCA_shmem_RUNTIME_QUERY_hint \
    OMPI_MCA_mca_base_env_list* HYDRA_BSTRAP_* HYDRA_IP_VERSION HYDRA_LAUNCH_TYPE I_MPI_INFO_* \
    I_MPI_PIN_INFO I_MPI_PIN_MAPPING I_MPI_MPIRUN I_MPI_RETURN_WIN_MEM_NUMA \
    MPIR_CVAR_CH3_INTERFACE_HOSTNAME SLURM_PMIX_MAPPING_SERV SLURM_PMIX_SRUN_PORT \
    SLURM_PMIX_ABORT_AGENT_PORT FI_CXI_COLL_JOB_ID PMIX_MCA_pmdl_ompi_include_envars";
/// What launchers and Slurm set unasked. With another value, it is the user's.
const DEFAULTS: &str = "OMPI_MCA_mpi_oversubscribe=0 OMPI_MCA_pmix=^s1,s2,cray,isolated \
    PMIX_MCA_mca_base_component_show_load_errors=1 I_MPI_BIND_WIN_ALLOCATE=localalloc \
    I_MPI_HYDRA_TOPOLIB=ipl2 I_MPI_INTERNAL_MEM_POLICY=default \
    HYDRA_BOOTSTRAP=slurm I_MPI_HYDRA_BOOTSTRAP=slurm";
/// Slurm 23.11 and newer add this to each MPI's variable for the options of `srun`, in every job.
const SLURMS_OPTION: &str = "--external-launcher";
const FREE_TEXT_OPTIONS: &str = "comment mail-user extra";

/// `of_site` holds the site's further patterns.
fn is_setting(of_site: &[String], name: &str, value: &str) -> bool {
    (lists(TUNING, name) || of_site.iter().any(|pattern| lists(pattern, name)))
        && !lists(NOT_TUNING, name)
        && !name.starts_with("LAUNCHWATCH_")
        && !is_secret_name(name.as_bytes())
        && !holds_secret(value.as_bytes())
}

/// The variables that a person or a site set to tune the launch.
pub fn among(variables: Variables, of_site: &[String]) -> Variables {
    let chosen = variables
        .into_iter()
        .filter(|(name, value)| is_setting(of_site, name, value))
        .map(|(name, value)| {
            let is_slurms = value.contains(SLURMS_OPTION);
            (name, if is_slurms { value.replace(SLURMS_OPTION, "").trim().into() } else { value })
        });
    let is_kept = |(name, value): &(String, String)| {
        name.len() <= MAX_LABEL_BYTES
            && (1..=MAX_VALUE_BYTES).contains(&value.len())
            && ![name, value].iter().any(|text| text.contains('\0') || *text == WITHHELD)
            && !lists(DEFAULTS, format!("{name}={value}"))
    };
    chosen.filter(is_kept).take(MAX_ENTRIES).collect()
}

/// The launcher's own options, without any variable that may not be reported.
pub fn public_options(
    command: &CommandLine,
    of_site: &[String],
    secrets: &Secrets,
) -> Option<String> {
    let is_public = |(name, value): &(String, Option<String>)| {
        lists("ALL NONE NIL", name) && value.is_none()
            || is_setting(of_site, name, value.as_deref().unwrap_or_default())
    };
    let shown = command.options.iter().flat_map(|option| {
        let words = &command.words[option.words.clone()];
        if command.exports(option).iter().all(is_public)
            && !lists(FREE_TEXT_OPTIONS, &option.name)
            // Once quoted, a secret may no longer read the same.
            && !words.iter().any(|word| holds_secret(word.as_bytes()) || secrets.are_in(word))
        {
            return words.iter().map(|word| quoted(word)).collect();
        }
        let dashes = if words[0].starts_with("--") { "--" } else { "-" };
        vec![format!("{dashes}{}", option.name), WITHHELD.to_owned()]
    });
    Some(shown.collect::<Vec<_>>().join(" ")).filter(|line| !line.is_empty())
}

fn quoted(word: &str) -> String {
    let plain = word.chars().all(|c| c.is_alphanumeric() || "-_=,.:/^+@%[]".contains(c));
    if plain && !word.is_empty() {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
