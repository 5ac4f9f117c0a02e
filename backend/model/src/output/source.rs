//! Which part of the launch stack wrote a line. Whatever is not recognised here is the
//! application's. What is recognised may still be an application's imitation.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::prefixes::Prefixes;
use crate::vocabulary;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Slurm,
    Pbs,
    /// HPE's PALS and Cray's ALPS.
    Pals,
    Ssh,
    /// The dynamic loader, or a shell that cannot find a launcher's daemon.
    Loader,
    /// Open MPI, PRRTE and PMIx, which share their logging code.
    Openmpi,
    Hydra,
    /// The MPI library of MPICH, Intel MPI, MVAPICH and Cray.
    Mpich,
    Pmi,
    Ucx,
    /// libfabric, verbs, PSM and the libraries beside them.
    Fabric,
    Backtrace,
    /// A prefix that a site's signature file names.
    Site,
    /// Help banners of Open MPI, PRRTE and PMIx, by the subject of their help file.
    HelpAllocation,
    HelpSpawn,
    HelpEnvironment,
    HelpPmi,
    HelpTransport,
    /// A banner that warns, or that tells how the application ended.
    HelpNotice,
    /// A banner that is not in the help files that we know.
    HelpOther,
}

impl Source {
    pub fn is_banner(self) -> bool {
        self >= Self::HelpAllocation
    }
}

static PREFIXES: LazyLock<Prefixes> = LazyLock::new(|| {
    let files = [
        include_str!("../../signatures/prefixes/banners.toml"),
        include_str!("../../signatures/prefixes/lines.toml"),
    ];
    Prefixes::new(files.into_iter().flat_map(|file| {
        let lists: BTreeMap<Source, Vec<String>> =
            toml::from_str(file).expect("the built-in prefixes are tested");
        lists.into_iter().flat_map(|(source, list)| list.into_iter().map(move |it| (it, source)))
    }))
});

pub(crate) const LAUNCH_PROGRAMS: [&str; 11] = [
    "orted",
    "prted",
    "prte",
    "prterun",
    "hydra_pmi_proxy",
    "hydra_bstrap_proxy",
    "pmi_proxy",
    "mpirun",
    "mpiexec",
    "mpiexec.hydra",
    "srun",
];

/// Who wrote a line, given without labels or indentation. The frames of MPICH's error stack
/// have any function's name, so they count only `in_error_stack`.
pub(crate) fn of(text: &str, in_error_stack: bool) -> Option<Source> {
    PREFIXES.find(text).or_else(|| match text.as_bytes().first()? {
        b'[' => after_brackets(text),
        b'0'..=b'9' if is_mpich_through_flux(text) => Some(Source::Mpich),
        b'0'..=b'9' => is_ucx_frame(text).then_some(Source::Backtrace),
        b'/' if is_mpich_frame(text) => Some(Source::Backtrace),
        _ => after_first_word(text, in_error_stack),
    })
}

/// The host in `[host:pid]`, `[host][[1,0],2]`, `[mpiexec@host]` or `slurmstepd-host:`.
pub(crate) fn host_of(text: &str) -> Option<&str> {
    if let Some(rest) = text.strip_prefix("slurmstepd-") {
        return Some(rest.split_once(':')?.0);
    }
    let (inside, rest) = text.strip_prefix('[')?.split_once(']')?;
    let host = inside.split_once('@').map(|(_, host)| host);
    let host = host.or_else(|| Some(inside.split_once(':')?.0).filter(|&host| host != "proxy"));
    host.or_else(|| rest.starts_with("[[").then_some(inside)).filter(|host| is_host(host))
}

/// The rest of a line that only `[host:pid]` marks as Open MPI's. Applications log like that too.
pub(crate) fn after_bare_prefix(text: &str) -> Option<&str> {
    let (inside, rest) = text.strip_prefix('[')?.split_once(']')?;
    let rest = rest.trim_ascii_start();
    let file = rest.split([' ', ':']).next()?;
    let is_firm = PREFIXES.find(rest).is_some()
        || rest.starts_with("[[") && is_process_name(rest)
        || file.ends_with(".c") && file.contains('_') && vocabulary::knows_all(file);
    (is_number(inside.split_once(':')?.1) && !is_firm).then_some(rest)
}

pub(crate) fn is_host(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.len() <= 253
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

fn after_brackets(text: &str) -> Option<Source> {
    let (inside, rest) = text[1..].split_once(']')?;
    if inside.starts_with('[') {
        return is_process_name(text).then_some(Source::Openmpi);
    }
    if rest.starts_with("[[") && is_process_name(rest) {
        return Some(Source::Openmpi);
    }
    let rest = rest.trim_ascii_start();
    let Some((host, numbers)) = inside.split_once(':') else {
        // Cray puts the bare host in front of other messages.
        let is_open_mpi = || rest.contains(" sent help message ").then_some(Source::Openmpi);
        return PREFIXES.find(rest).filter(|it| !it.is_banner()).or_else(is_open_mpi);
    };
    if !is_host(host) {
        return None;
    }
    if ["mpi_rank_", "mpispawn_", "mpirun_rsh"].iter().any(|it| numbers.starts_with(it)) {
        return Some(Source::Mpich);
    }
    if let Some((pid, _thread)) = numbers.split_once(':') {
        let words = rest.split_ascii_whitespace();
        let is_ucx = words.take(2).any(|word| ["UCX", "UCC", "Caught"].contains(&word))
            || rest.split_once(".c:").is_some_and(|(file, _)| !file.contains(' '));
        return (is_number(pid.trim_end()) && is_ucx).then_some(Source::Ucx);
    }
    // Open MPI pads the process id to five digits.
    if !is_number(numbers) || numbers.len() < 5 {
        return None;
    }
    if rest.starts_with('[') && rest.get(3..4) == Some("]") {
        return Some(Source::Backtrace);
    }
    (is_numbered_host(host) || has_open_mpi_words(rest)).then_some(Source::Openmpi)
}

/// `[[31923,0],1]`.
fn is_process_name(text: &str) -> bool {
    let Some((job, rest)) = text[2..].split_once("],") else { return false };
    let is_name = job.split_once(',').is_some_and(|(a, b)| is_number(a) && is_number(b));
    is_name && (rest.contains("][") || has_open_mpi_words(rest))
}

/// Tells `[cn04:12345]` from an application's `[rank3:12345]` or `[solver2.py:12345]`.
fn is_numbered_host(word: &str) -> bool {
    const COUNTERS: [&str; 8] = ["rank", "step", "iter", "epoch", "task", "thread", "proc", "pid"];
    const FILES: [&str; 7] = [".c", ".cc", ".cpp", ".cu", ".py", ".f", ".f90"];
    let word = word.to_ascii_lowercase();
    word.contains(|c: char| c.is_ascii_digit())
        && !COUNTERS.iter().any(|counter| word.starts_with(counter))
        && !FILES.iter().any(|ending| word.ends_with(ending))
}

pub(crate) fn has_open_mpi_words(text: &str) -> bool {
    const WORDS: [&str; 25] = [
        "*** ",
        "[[",
        "MPI_",
        "PMIX",
        "PMIx",
        "pmix",
        "OPAL",
        "opal_",
        "ORTE",
        "orte_",
        "PRTE",
        "prte_",
        "ompi_",
        "ompi/",
        "mca_",
        "mca:",
        "MCA ",
        "pml",
        "btl",
        "plm:",
        "Signal",
        "_ucx",
        "help message",
        "Failing at address",
        "Read -1, expected",
    ];
    WORDS.iter().any(|word| text.contains(word))
}

/// `3  /lib/libucp.so.0(ucp_ep_create+0x1f0) [0x7f..]` or `3 0x00000000004027b4 main()  a.c:9`.
fn is_ucx_frame(text: &str) -> bool {
    let digits = text.bytes().take(3).take_while(u8::is_ascii_digit).count();
    let Some(frame) = text[digits..].strip_prefix(' ') else { return false };
    frame.ends_with(']') && frame.contains(") [0x") && frame.trim_start().split(' ').count() == 2
        || frame.starts_with("0x0000") && frame.contains("()  ")
}

/// `/lib/libmpi.so.12(MPIR_Init_thread+0x2d4) [0x7f..]`. Applications print their own frames in
/// this form, so only the MPI library's count.
fn is_mpich_frame(text: &str) -> bool {
    text.ends_with(']')
        && text.contains(") [0x")
        && (text.contains("/libmpi") || text.contains("MPI_Init"))
}

/// `0.160s: job.exception type=exec severity=0 MPI_Abort: Fatal error in PMPI_Init: ...`.
fn is_mpich_through_flux(text: &str) -> bool {
    let event = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    event.starts_with("s: job.exception ") && event.contains(" MPI_Abort: Fatal error in ")
}

/// Since 24.05 slurmstepd can write `[2026-04-18T16:57:03.120] error: ...` without its name.
pub(crate) fn is_unnamed_slurm(line: &str, text: &str) -> bool {
    const WORDS: [&str; 9] =
        ["slurm", "Slurm", "StepId", "JobId", "cgroup", "gres", "_g_", "_p_", "pmix"];
    text.starts_with("error: ")
        && line[..line.len() - text.len()].split_once('T').is_some_and(|(_, it)| it.ends_with("] "))
        && WORDS.iter().any(|word| text.contains(word))
}

/// Messages that begin with a program's or a host's name, then a colon.
fn after_first_word(text: &str, in_error_stack: bool) -> Option<Source> {
    let end = memchr::memchr2(b':', b' ', text.as_bytes())?;
    let (word, rest) = text.split_at(end);
    if is_psm(word, rest) {
        return Some(Source::Fabric);
    }
    if word == "launch" && rest.starts_with(" failed on ") && rest.contains("RPC") {
        return Some(Source::Pals);
    }
    if word == "Connection" && rest.starts_with(" closed by ") && rest.ends_with(" port 22") {
        return Some(Source::Ssh);
    }
    if let Some(message) = after_pals_label(word, rest) {
        return of(message, in_error_stack);
    }
    if word == "Rank" {
        return after_cray_tags(rest);
    }
    let rest = rest.strip_prefix(':')?.trim_ascii_start();
    let program = word.rsplit('/').next()?;
    let begins = |starts: &[&str]| starts.iter().any(|start| rest.starts_with(start));
    if word.trim_end_matches('.').ends_with(')') {
        let (function, line) = word.trim_end_matches(['.', ')']).split_once('(')?;
        let is_mpich = ["MPI", "PMPI", "internal_"].iter().any(|it| function.starts_with(it))
            || ["OFI ", "ucx function", "PMI"].iter().any(|it| rest.contains(it));
        (is_number(line) && (is_mpich || in_error_stack)).then_some(Source::Mpich)
    } else if begins(&["error while loading shared libraries:", "symbol lookup error:"])
        || begins(&["relocation error:"])
        || begins(&["/"]) && rest.contains(": version `")
        || word == "ImportError"
            && rest.contains("/mpi4py/")
            && rest.contains(" undefined symbol: ")
        || is_missing_launch_program(program, rest)
    {
        Some(Source::Loader)
    } else if ["pbs_tmrsh", "pbsdsh", "pbs_attach", "pbs_remsh"].contains(&program)
        || word == "usage" && rest.contains("pbs_tmrsh ")
    {
        Some(Source::Pbs)
    } else if word.ends_with(".c") && rest.contains(" UCX  ") {
        Some(Source::Ucx)
    } else if word.ends_with("_ucx.c") && rest.contains("  Error: ") {
        Some(Source::Openmpi)
    } else if begins(&["../src/mpi", "src/mpi"]) && rest.contains(": Assertion `") {
        Some(Source::Mpich)
    } else if program == "mpirun" && begins(&["line "]) && rest.contains(" mpiexec.hydra \"$@\"") {
        Some(Source::Hydra)
    } else if word.contains('@') && begins(&["Permission denied ("]) {
        Some(Source::Ssh)
    } else if begins(&["rank "]) && (rest.contains(" died from ") || rest.contains(" exited with "))
    {
        Some(Source::Pals)
    } else {
        None
    }
}

/// `mpiexec --label` of PALS begins a line with `n11.hsn.example.org 63: `.
fn after_pals_label<'a>(word: &str, rest: &'a str) -> Option<&'a str> {
    let message = rest.strip_prefix(' ')?.trim_start_matches(|c: char| c.is_ascii_digit());
    message.strip_prefix(": ").filter(|_| word.contains(".hsn"))
}

/// Cray's MPICH before version 8 begins `Rank 3 [Fri Jul 21 10:24:49 2017] [c0-0c0s3n0] `.
fn after_cray_tags(rest: &str) -> Option<Source> {
    let (rank, rest) = rest.trim_ascii_start().split_once(" [")?;
    let message = rest.split_once("] [")?.1.split_once("] ")?.1;
    PREFIXES.find(message).filter(|&source| source == Source::Mpich && is_number(rank))
}

/// PSM runs host, process id and message together: `cn04.2629hfi_userinit: ...`, or begins
/// `cn04:rank3.app: ...`.
fn is_psm(word: &str, rest: &str) -> bool {
    if let Some(rank) = rest.strip_prefix(":rank").or_else(|| rest.strip_prefix(":pid")) {
        return rank.starts_with(|c: char| c.is_ascii_digit())
            && ["PSM", "psm", " QP", " CQ", "mlx", "nic ", "(unit "]
                .iter()
                .any(|it| rank.contains(it));
    }
    word.len() > 9
        && word.rsplit_once('.').is_some_and(|(_, last)| {
            let message = last.trim_start_matches(|c: char| c.is_ascii_digit());
            message.len() < last.len()
                && ["hfi_", "hfp_", "ipath_", "PSM", "psm"].iter().any(|it| message.starts_with(it))
        })
}

/// `bash: line 1: /opt/mpi/bin/orted: No such file or directory`, or csh's `orted: Command...`.
fn is_missing_launch_program(speaker: &str, rest: &str) -> bool {
    if LAUNCH_PROGRAMS.contains(&speaker) {
        return rest.starts_with("Command not found");
    }
    let is_shell = ["bash", "-bash", "sh", "zsh", "ksh", "slurm_script"].contains(&speaker);
    is_shell
        && ["not found", "No such file", "Permission denied"].iter().any(|it| rest.contains(it))
        && rest.split(": ").any(|part| {
            !part.contains(' ')
                && part.rsplit('/').next().is_some_and(|name| LAUNCH_PROGRAMS.contains(&name))
        })
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
