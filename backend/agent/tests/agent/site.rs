//! One user's machine: a home directory, the agent, and a server to report to.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::mock::Mock;

pub const AGENT: &str = env!("CARGO_BIN_EXE_launchwatch-agent");
pub const TOKEN: &str = "the-token-of-this-cluster";
const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agent/programs");

pub struct Site {
    pub home: TempDir,
    pub server: Mock,
}

impl Site {
    pub fn new() -> Self {
        Self::reporting_to(Mock::start(None))
    }

    pub fn reporting_to(server: Mock) -> Self {
        Self { home: tempfile::tempdir().unwrap(), server }
    }

    /// With the simulated MPI library, and `./app` linked to it.
    pub fn with_mpi() -> Self {
        let site = Self::new();
        site.compile("mpi.c", "-shared -fPIC -o libmpi.so");
        site.compile("app.c", "-o app -L. -lmpi -Wl,-rpath,$ORIGIN");
        site
    }

    pub fn compile(&self, source: &str, options: &str) {
        let mut cc = Command::new("cc");
        cc.current_dir(&self.home).arg(Path::new(PROGRAMS).join(source)).args(options.split(' '));
        assert!(cc.status().unwrap().success(), "cc {source} {options}");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn configure(&self, text: &str) {
        self.write(".config/launchwatch/agent.toml", text);
    }

    /// Puts a shell script on PATH. Another process writes it, as a file that this one had open
    /// could still be busy in a child that another test has just forked.
    pub fn script(&self, name: &str, body: &str) {
        self.write("draft", &format!("#!/bin/sh\n{body}\n"));
        self.succeed(&format!("mkdir -p bin && cp draft bin/{name} && chmod +x bin/{name}"));
        // An `mpirun` is Open MPI's only beside this.
        self.write("bin/ompi_info", "");
    }

    pub fn command(&self, program: &str) -> Command {
        let agent_folder = Path::new(AGENT).parent().unwrap().display();
        let own = self.path("bin").display().to_string();
        let mut command = Command::new(program);
        command.current_dir(&self.home).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{own}:{PROGRAMS}:{agent_folder}:/usr/bin:/bin"));
        command.env("HOME", self.home.path()).env("TMPDIR", self.home.path());
        command.env("LAUNCHWATCH_URL", &self.server.url).env("LAUNCHWATCH_TOKEN", TOKEN);
        command.env("LAUNCHWATCH_CLUSTER", "alpha");
        command
    }

    /// A shell line, in which `$run` puts the agent in front of a command. `$impatient` does so
    /// with a low threshold for hangs.
    pub fn line(&self, line: &str) -> Command {
        let mut shell = self.command("sh");
        shell.args(["-c", line]).env("run", "launchwatch-agent run --");
        shell.env("impatient", "launchwatch-agent run --hang-after 1s --");
        shell
    }

    pub fn shell(&self, line: &str) -> Output {
        self.line(line).output().unwrap()
    }

    /// What a line that must succeed printed.
    #[track_caller]
    pub fn succeed(&self, line: &str) -> String {
        let output = self.shell(line);
        assert!(output.status.success(), "{line}: {output:?}");
        text(&output.stdout)
    }

    /// What a line that must fail printed, on either stream.
    #[track_caller]
    pub fn fail(&self, line: &str) -> String {
        let output = self.shell(line);
        assert!(!output.status.success(), "{line}: {output:?}");
        text(&output.stdout) + &text(&output.stderr)
    }

    /// The highest revision of each launch that the server has, oldest launch first.
    pub fn launches(&self) -> Vec<Value> {
        let mut all = self.server.stored();
        let key = |it: &Value| (it["started_at"].to_string(), it["id"].to_string());
        all.sort_by_key(|it| (key(it), std::cmp::Reverse(it["revision"].as_u64())));
        all.dedup_by_key(|it| key(it));
        all
    }

    /// Runs a line that makes one launch, and gives its report.
    #[track_caller]
    pub fn report_of(&self, line: &str) -> Value {
        let before = self.launches().len();
        self.shell(line);
        self.succeed("launchwatch-agent flush");
        let mut launches = self.launches();
        assert_eq!(launches.len(), before + 1, "{line}");
        launches.pop().unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, outcome: &str) -> Value {
        eventually(outcome, || self.launches().last().is_some_and(|it| it["outcome"] == outcome));
        self.launches().pop().unwrap()
    }

    pub fn spooled(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(".local/state/launchwatch/spool"));
        entries.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting for: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A shell command that waits for the test to create a file, or to end.
pub fn until(file: &str) -> String {
    format!("while [ ! -e {file} ] && [ -d $HOME ]; do sleep 0.02; done")
}
