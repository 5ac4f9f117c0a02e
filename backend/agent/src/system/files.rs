//! Reads and writes files that other processes may be using.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const MAX_LINE_BYTES: u64 = 16 * 1024;
const MAX_SOURCE_BYTES: u64 = 256 * 1024;

/// A file as text, without the byte-order mark that some editors add.
pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).trim_start_matches('\u{feff}').to_owned())
}

/// The start of a script. Only of a regular file: reading a pipe would take its bytes from their reader.
pub fn source(path: &Path) -> Option<String> {
    let (file, mut bytes) = (path.is_file().then(|| File::open(path))?.ok()?, Vec::new());
    file.take(MAX_SOURCE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    files.sort();
    files
}

/// Offers the complete lines after `offset`, which moves past each one that `take` accepts.
pub fn read_lines(mut file: File, offset: &mut u64, mut take: impl FnMut(&str) -> bool) {
    let Ok(_) = file.seek(SeekFrom::Start(*offset)) else { return };
    let (mut lines, mut line) = (BufReader::new(file), Vec::new());
    loop {
        line.clear();
        let length = (&mut lines).take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        match line.strip_suffix(b"\n") {
            Some(whole) if take(&String::from_utf8_lossy(whole)) => {}
            None if length.is_ok_and(|it| it as u64 == MAX_LINE_BYTES) => {}
            _ => break,
        }
        *offset += line.len() as u64;
    }
}

pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o600);
    options
}

pub fn random_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), Instant::now())))
}

/// Writes a private file so that no reader ever sees part of it.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_with_mode(path, bytes, 0o600)
}

/// The same with other permissions, whatever the umask.
pub fn write_with_mode(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{}", random_id()));
    let written = private_file().create_new(true).open(&draft).and_then(|mut file| {
        file.write_all(bytes)?;
        if mode != 0o600 {
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        }
        fs::rename(&draft, path)
    });
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Removes what has not changed for `age`, such as the markers of a job that was killed.
pub fn remove_stale(folder: &Path, age: Duration) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let changed = entry.metadata().and_then(|it| it.modified());
        if changed.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age)) {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}
