//! Stands in for the calls that start a program, to pass the library on only where it will load.
//!
//! A container runtime calls these once its files are in place, so none has to be known by name.
//! They may run after `vfork`, and so must not allocate.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::transmute;
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use crate::marker::Buffer;
use crate::shared::environment::{MARKERS, TASK, Texts, environ, strings, variable};
use crate::shared::file::{PathText, joined, takes_no_preload};
use crate::shared::loader::{ALIAS, names_library, with_entry};
use crate::shared::text::{Text, file_name, find, lists};
use crate::task::Task;
use crate::{library, sys};

const MAX_VARIABLES: usize = 8192;
/// With no more than this, the copy fits on the smallest stack that a thread can have.
const USUAL_VARIABLES: usize = 384;
const MAX_LIST_BYTES: usize = 2048;
const PRELOAD_IS: &[u8] = b"LD_PRELOAD=";
/// Static programs that scripts run to look for libraries. No rank hides behind them.
const LOADER_TOOLS: &str = "ldconfig* ld-* ld64.so*";

type Strings = *const *const c_char;
/// Every argument of these calls is a pointer or an integer.
type Arguments = [usize; 6];
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> c_int;

/// A call that starts a program.
#[derive(Clone, Copy)]
struct Start {
    /// The call of its kind that takes an environment.
    full_name: &'static str,
    /// Where these stand among that call's arguments. The program may be an open file instead.
    program: Option<usize>,
    environment: usize,
    searches_path: bool,
}

const EXEC: Start =
    Start { full_name: "execve", program: Some(0), environment: 2, searches_path: false };
const EXEC_ON_PATH: Start = Start { full_name: "execvpe", searches_path: true, ..EXEC };
const EXEC_OPEN_FILE: Start = Start { full_name: "fexecve", program: None, ..EXEC };
const SPAWN: Start =
    Start { full_name: "posix_spawn", program: Some(1), environment: 5, searches_path: false };
const SPAWN_ON_PATH: Start = Start { full_name: "posix_spawnp", searches_path: true, ..SPAWN };

struct Call {
    name: &'static str,
    real: AtomicPtr<c_void>,
    /// None for a call that changes which files the process sees. After it, a marker may be too late.
    start: Option<Start>,
}

macro_rules! calls {
    ($($name:ident $start:expr,)+) => {
        static CALLS: &[&Call] = &[$({
            static CALL: Call =
                Call { name: stringify!($name), real: AtomicPtr::new(ptr::null_mut()), start: $start };
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_int {
                // SAFETY: the arguments are those of this call.
                unsafe { CALL.make([a, b, c, d, e, f]) }
            }
            &CALL
        }),+];
    };
}

calls! {
    execve Some(EXEC),
    execv Some(EXEC),
    execvpe Some(EXEC_ON_PATH),
    execvp Some(EXEC_ON_PATH),
    fexecve Some(EXEC_OPEN_FILE),
    posix_spawn Some(SPAWN),
    posix_spawnp Some(SPAWN_ON_PATH),
    mount None,
    chroot None,
    setns None,
}

/// After a `fork`, the loader's lock may be held by a thread that is gone.
pub fn find_real_calls() {
    for call in CALLS {
        call.real();
    }
}

fn on_path(name: &[u8]) -> Option<PathText> {
    let folders = variable("PATH").unwrap_or(b"/bin:/usr/bin").split(|&byte| byte == b':');
    folders.map(|folder| joined(&[folder, b"/", name])).find(|path| sys::may(path, sys::X_OK))
}

/// Whether a child without the library has been marked. Forks share it, so that a script which
/// starts a million programs writes one marker. Null where no child could be a rank.
static IS_MARKED: AtomicPtr<AtomicBool> = AtomicPtr::new(ptr::null_mut());

/// Whether this process has changed which files it sees.
static HAS_OTHER_FILES: AtomicBool = AtomicBool::new(false);

pub fn mark_unobserved_children() {
    IS_MARKED.store(sys::shared_page().cast(), Ordering::Relaxed);
}

#[inline(never)]
fn mark_unobserved() {
    // SAFETY: the page is zeroed, and never unmapped.
    let is_marked = unsafe { IS_MARKED.load(Ordering::Relaxed).as_ref() };
    if is_marked.is_some_and(|is_marked| !is_marked.swap(true, Ordering::Relaxed)) {
        // The caller may be a thread with a small stack.
        Buffer::<128>::of(Task::current()).add("unobserved", &[]);
    }
}

impl Call {
    fn real(&self) -> Option<Function> {
        if self.real.load(Ordering::Relaxed).is_null() {
            self.real.store(sys::next(self.name)?, Ordering::Relaxed);
        }
        // SAFETY: a function ignores the registers that it has no parameters for.
        Some(unsafe { transmute::<*mut c_void, Function>(self.real.load(Ordering::Relaxed)) })
    }

    unsafe fn hand_on(&self, [a, b, c, d, e, f]: Arguments) -> c_int {
        // SAFETY: the caller's arguments go to the function that it meant to call.
        self.real().map_or(-1, |real| unsafe { real(a, b, c, d, e, f) })
    }

    unsafe fn make(&self, arguments: Arguments) -> c_int {
        // SAFETY: the program is a C string, and the environment null or a list of them.
        unsafe {
            let Some(start) = self.start else {
                sys::quietly(mark_unobserved);
                let status = self.hand_on(arguments);
                HAS_OTHER_FILES.store(true, Ordering::Relaxed);
                sys::quietly(library::blank_while_unloadable);
                return status;
            };
            if HAS_OTHER_FILES.load(Ordering::Relaxed) {
                sys::quietly(library::blank_while_unloadable);
            }
            let list = if self.name == start.full_name {
                arguments[start.environment] as Strings
            } else {
                environ
            };
            let program = start.program.map(|at| arguments[at] as *const c_char);
            let program =
                program.filter(|it| !it.is_null()).map(|it| CStr::from_ptr(it).to_bytes());
            match sys::quietly(|| needed_entry(program, start.searches_path, strings(list))) {
                Some(entry) if strings(list).count() < USUAL_VARIABLES => {
                    self.make_with::<USUAL_VARIABLES>(start, arguments, strings(list), entry)
                }
                Some(entry) => {
                    self.make_with::<MAX_VARIABLES>(start, arguments, strings(list), entry)
                }
                None => self.hand_on(arguments),
            }
        }
    }

    #[inline(never)]
    unsafe fn make_with<const ROOM: usize>(
        &self,
        start: Start,
        mut arguments: Arguments,
        variables: impl Texts,
        entry: &[u8],
    ) -> c_int {
        let (mut changed, mut copy) = (Text::<MAX_LIST_BYTES>::default(), [ptr::null(); ROOM]);
        let list = variables.clone().find_map(preloaded).unwrap_or_default();
        let fits = variables.clone().count() < ROOM
            && PRELOAD_IS.len() + list.len() + entry.len() < MAX_LIST_BYTES - 1;
        let mut call = self;
        if fits {
            let is_needed =
                changed.push(PRELOAD_IS).push_all(&with_entry(list, entry)).bytes() != PRELOAD_IS;
            let kept = variables.filter_map(|text| match preloaded(text) {
                Some(_) => is_needed.then(|| changed.c_string()),
                None => Some(text.as_ptr().cast()),
            });
            copy.iter_mut().zip(kept).for_each(|(slot, variable)| *slot = variable);
            arguments[start.environment] = copy.as_ptr() as usize;
            call = CALLS.iter().find(|call| call.name == start.full_name).unwrap_or(&self);
        }
        // SAFETY: the copy outlives the call.
        unsafe { call.hand_on(arguments) }
    }
}

/// The value of `LD_PRELOAD`, if this is that variable and names the library.
fn preloaded(variable: &[u8]) -> Option<&[u8]> {
    variable.strip_prefix(PRELOAD_IS).filter(|list| names_library(list))
}

/// What the agent's entry in `LD_PRELOAD` must become for this program, if it must change.
#[inline(never)]
fn needed_entry(
    program: Option<&[u8]>,
    searches_path: bool,
    variables: impl Texts,
) -> Option<&'static [u8]> {
    // An open file is taken to be a program of the same kind as this one.
    let (library, name) = (library::path()?, program.unwrap_or(b"/proc/self/exe"));
    let file =
        if searches_path && !name.contains(&b'/') { on_path(name)? } else { joined(&[name]) };
    // Those who search PATH themselves try many names that do not exist.
    sys::may(&file, sys::X_OK).then_some(())?;
    let list = variables.clone().find_map(preloaded);
    let loads = list.is_some() && library::is_loadable() && !takes_no_preload(&file);
    let has = |name: &str| variables.clone().any(|text| text.starts_with(name.as_bytes()));
    if !(loads && has(TASK) && has(MARKERS) || lists(LOADER_TOOLS, file_name(name))) {
        mark_unobserved();
    }
    if loads { find(list?, &ALIAS).map(|_| library.bytes()) } else { list.and(Some(b"")) }
}
