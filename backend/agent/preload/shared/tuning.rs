//! Which variables are settings, and where Open MPI keeps more of them.

use super::environment::variable;
use super::file::{PathText, joined, parent};

pub const TUNING: &str = "OMPI_MCA_* PMIX_MCA_* PRTE_MCA_* UCX_* UCC_* I_MPI_* FI_* MPICH_* \
    MPIR_CVAR_* MV2_* MVP_* HYDRA_* PSM2_* PSM3_* HCOLL_* HWLOC_* SLURM_PMIX_* SLURM_OVERLAP \
    SLURM_EXACT";
const PROJECTS: [(&str, &[u8]); 3] =
    [("OMPI_MCA_", b"openmpi"), ("PMIX_MCA_", b"pmix"), ("PRTE_MCA_", b"prte")];

/// The MCA parameter files of the Open MPI whose `bin` or `lib` holds `file`, each with the prefix
/// of its variables. Later ones win.
pub fn parameter_files(file: &[u8]) -> impl Iterator<Item = (&'static str, PathText)> {
    // Distributions install into /usr, but keep these files in /etc.
    let own = parent(file).and_then(parent).filter(|it| !matches!(*it, b"/usr" | b"/usr/lib"));
    PROJECTS.into_iter().flat_map(move |(prefix, project)| {
        let (start, etc): (&[u8], &[u8]) = own.map_or((b"/etc/", project), |own| (own, b"/etc"));
        let of_site = joined(&[start, etc, b"/", project, b"-mca-params.conf"]);
        let of_user = variable("HOME").map(|it| joined(&[it, b"/.", project, b"/mca-params.conf"]));
        [Some(of_site), of_user].into_iter().flatten().map(move |path| (prefix, path))
    })
}
