//! Finds the extension through which a Python program would load MPI, without running the program.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::Cache;
use crate::system::Variables;
use crate::system::files::{files_in, name_of, source};
use crate::system::programs::{is_binary, on_path, output};

const PACKAGE: &str = "mpi4py";
const MAX_SOURCES: usize = 64;
/// What decides where an interpreter looks for packages.
const SEARCH_VARIABLES: [&str; 4] =
    ["PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE"];

/// A script of that name may do anything, such as start a container.
fn interpreter(word: &str) -> Option<PathBuf> {
    let version = name_of(Path::new(word)).strip_prefix("python")?;
    version.chars().all(|c| c.is_ascii_digit() || c == '.').then_some(())?;
    std::path::absolute(on_path(word).next().filter(|path| is_binary(path))?).ok()
}

/// The modules that a source names, such as `a.b` and `a.b.c` for `from a.b import c`.
fn imports(text: &str) -> Vec<String> {
    let mut modules = Vec::new();
    for statement in
        text.lines().flat_map(|line| line.split('#').take(1)).flat_map(|it| it.split([';', ':']))
    {
        let words: Vec<_> =
            statement.split([' ', '\t', ',', '(', ')']).filter(|it| !it.is_empty()).collect();
        match words[..] {
            ["import", ref names @ ..] => modules.extend(names.iter().map(|&it| it.to_owned())),
            ["from", module, "import", ref names @ ..] => {
                modules.push(module.to_owned());
                modules.extend(names.iter().map(|name| format!("{module}.{name}")));
            }
            _ => {}
        }
    }
    modules
}

/// Whether a source imports mpi4py, itself or through the modules in `folder`.
fn uses_mpi(text: &str, folder: &Path) -> bool {
    let (mut sources, mut seen) = (vec![(text.to_owned(), folder.to_owned())], Vec::new());
    while let Some((text, own_folder)) = sources.pop() {
        for module in imports(&text) {
            if module.split('.').next() == Some(PACKAGE) {
                return true;
            }
            let base = if module.starts_with('.') { &own_folder } else { folder };
            let stem = base.join(module.trim_start_matches('.').replace('.', "/"));
            for path in [stem.with_extension("py"), stem.join("__init__.py")] {
                if seen.len() < MAX_SOURCES
                    && !seen.contains(&path)
                    && let Some(text) = source(&path)
                {
                    sources.push((text, path.with_file_name("")));
                    seen.push(path);
                }
            }
        }
    }
    false
}

fn script_uses_mpi(word: &str) -> Option<bool> {
    let path = Path::new(word);
    Some(uses_mpi(&source(path)?, path.parent()?))
}

/// `arguments` are those of the interpreter.
fn command_uses_mpi(arguments: &[String]) -> bool {
    let here = Path::new(".");
    let mut decisions = arguments.iter().enumerate().filter_map(|(at, word)| match &**word {
        "-c" => Some(uses_mpi(arguments.get(at + 1)?, here)),
        "-m" => Some(uses_mpi(&format!("import {0}, {0}.__main__", arguments.get(at + 1)?), here)),
        _ => script_uses_mpi(word),
    });
    decisions.next().unwrap_or(false)
}

/// The interpreter of the Python program that these words start, if that program uses mpi4py.
fn interpreter_with_mpi(words: &[String]) -> Option<PathBuf> {
    words.iter().enumerate().find_map(|(at, word)| {
        if let Some(python) = interpreter(word) {
            return command_uses_mpi(&words[at + 1..]).then_some(python);
        }
        let script = on_path(word).next().filter(|path| !is_binary(path))?;
        let text = source(&script)?;
        let python = text.lines().next()?.strip_prefix("#!")?.split(' ').find_map(interpreter)?;
        uses_mpi(&text, script.parent()?).then_some(python)
    })
}

/// The compiled modules of the program's mpi4py. One that is made for several MPIs has one for each.
pub fn extensions(
    words: &[String],
    environment: &Variables,
    cache: &Cache,
) -> Option<Vec<PathBuf>> {
    let python = interpreter_with_mpi(words)?;
    let variables = SEARCH_VARIABLES.map(|name| (name, environment.get(name)));
    let folders: String = cache.answer(&("sys.path", &python, variables), || {
        let mut command = Command::new(&python);
        command.args(["-B", "-c", "import sys; print('\\n'.join(sys.path))"]);
        command.envs(variables.iter().filter_map(|&(name, value)| Some((name, value?))));
        Some((output(&mut command)?, vec![python.clone()]))
    })?;
    let package = folders.lines().map(|it| Path::new(it).join(PACKAGE)).find(|it| it.is_dir())?;
    let mut files = files_in(&std::path::absolute(package).ok()?);
    files.retain(|file| name_of(file).starts_with("MPI.") && name_of(file).ends_with(".so"));
    Some(files)
}
