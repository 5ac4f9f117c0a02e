//! Notes the settings of a launch whose launcher no agent has seen. The daemon sifts them again.

use crate::marker::Markers;
use crate::secrets::is_secret_name;
use crate::shared::environment::{MARKERS, SETTINGS, environment, is_of_job, variable};
use crate::shared::file::{File, assignments, joined};
use crate::shared::libraries;
use crate::shared::text::fits;
use crate::shared::tuning::{TUNING, parameter_files};

const MAX_FILE_BYTES: usize = 16 * 1024;

/// The site's further patterns, if settings are wanted.
fn wanted() -> Option<&'static [u8]> {
    variable(SETTINGS).filter(|_| variable(MARKERS).is_some_and(is_of_job))
}

fn add(markers: &mut Markers, kind: &str, name: &[u8], value: &[u8]) {
    if !is_secret_name(name) {
        markers.add(kind, &[name, value]);
    }
}

pub fn add_variables(markers: &mut Markers) {
    let Some(of_site) = wanted() else { return };
    let patterns = [TUNING.as_bytes(), of_site].map(|list| list.split(|&byte| byte == b' '));
    for (name, value) in environment() {
        if patterns.clone().into_iter().flatten().any(|pattern| fits(pattern, name)) {
            add(markers, "setting", name, value);
        }
    }
}

/// These are the files that `MPI_Init` is about to read, so reading them adds no risk of a hang.
pub fn add_parameter_files(markers: &mut Markers) {
    if wanted().is_some() {
        libraries::describe(|[_, banner, _, path]| {
            if banner.starts_with(b"Open MPI") {
                add_files_of(markers, path);
            }
        });
    }
}

#[inline(never)]
fn add_files_of(markers: &mut Markers, library: &[u8]) {
    let mut buffer = [0; MAX_FILE_BYTES];
    for (prefix, path) in parameter_files(library) {
        let Some(file) = File::open(&path) else { continue };
        let text = file.read(0, &mut buffer);
        let cut = text.iter().rposition(|&it| it == b'\n').filter(|_| text.len() == MAX_FILE_BYTES);
        for (name, value) in assignments(&text[..cut.unwrap_or(text.len())]) {
            add(markers, "parameter", joined(&[prefix.as_bytes(), name]).bytes(), value);
        }
    }
}
