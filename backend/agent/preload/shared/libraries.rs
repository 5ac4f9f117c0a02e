//! Asks the libraries in this process for their versions and builds.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::mem::transmute;
use core::slice;

use super::environment::{LIBRARIES, variable};
use super::file::{PATH_MAX, joined, resolved};
use super::symbols::symbol;
use super::text::{Text, digest, file_name};

const RTLD_LAZY_NOLOAD: c_int = 0x1 | 0x4;
const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;
const EXECUTABLE: u32 = 1;
const WRITABLE: u32 = 2;
const READABLE: u32 = 4;
const NT_GNU_BUILD_ID: u32 = 3;
/// The largest `MPI_MAX_LIBRARY_VERSION_STRING` of any MPI.
const MAX_BANNER: usize = 8192;
/// Enough of a segment to cover the symbol table, whose addresses move with any change of code.
const DIGESTED_BYTES: usize = 128 * 1024;

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(*const Object, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlclose(handle: *mut c_void) -> c_int;
    safe fn dlerror() -> *mut c_char;
}

#[repr(C)]
pub struct Segment {
    pub kind: u32,
    flags: u32,
    offset: u64,
    pub address: usize,
    physical_address: u64,
    file_size: usize,
    memory_size: u64,
    alignment: usize,
}

/// The start of `struct dl_phdr_info`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Object {
    pub base: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

impl Object {
    pub fn path(&self) -> &[u8] {
        // SAFETY: the loader's name for an object lasts as long as the object.
        if self.path.is_null() { b"" } else { unsafe { CStr::from_ptr(self.path) }.to_bytes() }
    }

    pub fn segments(&self) -> &[Segment] {
        // SAFETY: the loader gave this array and its length.
        unsafe { slice::from_raw_parts(self.segments, self.segment_count.into()) }
    }

    pub fn contains(&self, address: usize) -> bool {
        let offset = |it: &Segment| address.wrapping_sub(self.base).wrapping_sub(it.address) as u64;
        self.segments().iter().any(|it| it.kind == PT_LOAD && offset(it) < it.memory_size)
    }

    fn constant(&self, kind: u32) -> impl Iterator<Item = (&Segment, &[u8])> {
        let wanted =
            move |it: &&Segment| it.kind == kind && it.flags & (READABLE | WRITABLE) == READABLE;
        self.segments().iter().filter(wanted).map(|segment| {
            let start = self.base.wrapping_add(segment.address) as *const u8;
            // SAFETY: a readable segment is mapped for at least its size in the file.
            (segment, unsafe { slice::from_raw_parts(start, segment.file_size) })
        })
    }

    /// The contents of the note of this owner and kind.
    pub fn note(&self, owner: &[u8; 4], kind: u32) -> Option<&[u8]> {
        self.constant(PT_NOTE).find_map(|(segment, mut notes)| {
            let padded = |size: usize| size.next_multiple_of(segment.alignment.max(4));
            loop {
                let word = |at| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?));
                let start = padded(12 + word(0)? as usize);
                let end = start + word(4)? as usize;
                if word(8)? == kind && notes.get(12..16)? == owner {
                    return notes.get(start..end);
                }
                notes = notes.get(padded(end)..)?;
            }
        })
    }

    fn build(&self) -> Text<17> {
        let mut build = Text::default();
        if let Some(id) = self.note(b"GNU\0", NT_GNU_BUILD_ID) {
            for byte in id.iter().take(8) {
                build.print(format_args!("{byte:02x}"));
            }
        } else {
            let parts = self.constant(PT_LOAD).take(2);
            let starts = parts.map(|(_, bytes)| bytes.get(..DIGESTED_BYTES).unwrap_or(bytes));
            build.print(format_args!("{:016x}", digest(starts)));
        }
        build
    }

    /// A string that is nothing but a release number. Data segments are tried before code.
    fn release_string(&self) -> Option<&[u8]> {
        let is_release = |text: &&[u8]| {
            let numbered = |part: &[u8]| part.first().is_some_and(u8::is_ascii_digit);
            (5..16).contains(&text.len())
                && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'.')
                && text.split(|&byte| byte == b'.').map(numbered).eq([true; 3])
        };
        [0, EXECUTABLE].into_iter().find_map(|kind| {
            let parts = self.constant(PT_LOAD).filter(|(it, _)| it.flags & EXECUTABLE == kind);
            parts.flat_map(|(_, bytes)| bytes.split(|&byte| byte == 0)).find(is_release)
        })
    }
}

/// Visits loaded objects until one gives a result. The loader is locked meanwhile.
pub fn find_object<T, F: FnMut(&Object) -> Option<T>>(visit: F) -> Option<T> {
    unsafe extern "C" fn step<T, F: FnMut(&Object) -> Option<T>>(
        object: *const Object,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: `data` is the pair below, and `object` is valid during the call.
        let ((visit, found), object) = unsafe { (&mut *data.cast::<(F, Option<T>)>(), &*object) };
        *found = visit(object);
        found.is_some().into()
    }
    let mut search = (visit, None);
    // SAFETY: `step` matches the type of `search`.
    unsafe { dl_iterate_phdr(step::<T, F>, (&raw mut search).cast()) };
    search.1
}

/// A library that was already loaded, and stays so while this is held.
pub struct Held {
    object: Object,
    handle: *mut c_void,
}

impl Held {
    /// Looks in the library and in those that it needs.
    pub fn symbol(&self, name: &[u8]) -> Option<*mut c_void> {
        // SAFETY: the handle is open.
        unsafe { symbol(self.handle, name) }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the handle came from dlopen.
        unsafe { dlclose(self.handle) };
    }
}

/// The loaded libraries whose file names are `wanted`.
pub fn held(wanted: impl Fn(&[u8]) -> bool) -> impl Iterator<Item = Held> {
    // Opening a library inside the loader's own walk could deadlock with another thread's dlopen.
    let nth = move |mut skip: usize| {
        let mut path = Text::<PATH_MAX>::default();
        find_object(|object| {
            let fits = !object.path().is_empty() && wanted(file_name(object.path()));
            (fits && skip == 0).then(|| path.push(object.path()).bytes().len()).or_else(|| {
                skip -= usize::from(fits);
                None
            })
        })?;
        Some(hold(&path))
    };
    (0..).map_while(nth).flatten()
}

fn hold(path: &Text<PATH_MAX>) -> Option<Held> {
    let object = || find_object(|object| (object.path() == path.bytes()).then_some(*object));
    // SAFETY: with RTLD_NOLOAD nothing is loaded and no constructor runs.
    let handle = unsafe { dlopen(path.c_string(), RTLD_LAZY_NOLOAD) };
    dlerror();
    if handle.is_null() { None } else { Some(Held { object: object()?, handle }) }
}

#[derive(Clone, Copy)]
enum Version {
    /// `int f(char *text, int *length)`
    Banner,
    /// `const char *f(void)`
    Returned(&'static [u8]),
    /// `const char symbol[]`
    Stored(&'static [u8]),
    /// `uint32_t f(void)`, holding major and minor.
    Packed(&'static [u8]),
    Searched,
}

const KNOWN: [(&str, &[&str], Version); 6] = [
    (
        "mpi",
        &["libmpi.so", "libmpi-", "libmpich.so", "libmpi_abi.so", "libmpi_cray.so", "libmpi_gnu"],
        Version::Banner,
    ),
    ("pmix", &["libpmix.so", "mca_pmix_pmix"], Version::Returned(b"PMIx_Get_version")),
    ("prrte", &["libprrte.so"], Version::Stored(b"prte_version_string")),
    ("ucx", &["libucp.so"], Version::Returned(b"ucp_get_version_string")),
    ("libfabric", &["libfabric.so"], Version::Packed(b"fi_version")),
    ("hwloc", &["libhwloc.so"], Version::Searched),
];

fn identify(name: &[u8]) -> Option<(&'static [u8], Version)> {
    let mut site = variable(LIBRARIES).unwrap_or_default().split(|&byte| byte == b',');
    let of_site = site.find_map(|entry| {
        let mut fields = entry.split(|&byte| byte == b':');
        let (component, prefix, function) = (fields.next()?, fields.next()?, fields.next()?);
        name.starts_with(prefix).then_some((component, Version::Returned(function)))
    });
    of_site.or_else(|| {
        let fits = |prefix: &&str| name.starts_with(prefix.as_bytes());
        let (component, _, version) = KNOWN.iter().find(|(_, names, _)| names.iter().any(fits))?;
        Some((component.as_bytes(), *version))
    })
}

/// The component that a library's file name stands for, if it is one whose version is reported.
pub fn component(name: &[u8]) -> Option<&'static [u8]> {
    identify(name).map(|(component, _)| component)
}

/// The start of what `MPI_Get_library_version` says, which may be asked before `MPI_Init`.
///
/// # Safety
/// `function` must be that call.
pub unsafe fn banner(function: *mut c_void) -> Text<256> {
    let (mut text, mut length) = ([0u8; MAX_BANNER], 0);
    // SAFETY: the standard fixes the signature, and the buffer is as large as any MPI needs.
    unsafe {
        let ask: unsafe extern "C" fn(*mut u8, *mut c_int) -> c_int = transmute(function);
        ask(text.as_mut_ptr(), &raw mut length);
    }
    let mut start = Text::default();
    start.push(text[..255].split(|&byte| byte == 0).next().unwrap_or_default());
    start
}

fn version(library: &Held, how: Version) -> Option<Text<256>> {
    let mut text = Text::default();
    // SAFETY: each symbol has the type that its variant names, and gives a C string or null.
    unsafe {
        let read = |at: *const c_char| (!at.is_null()).then(|| CStr::from_ptr(at).to_bytes());
        match how {
            Version::Banner => {
                return library.symbol(b"PMPI_Get_library_version").map(|it| banner(it));
            }
            Version::Returned(name) => {
                let ask: unsafe extern "C" fn() -> *const c_char = transmute(library.symbol(name)?);
                text.push(read(ask())?)
            }
            Version::Stored(name) => text.push(read(library.symbol(name)?.cast())?),
            Version::Packed(name) => {
                let ask: unsafe extern "C" fn() -> c_uint = transmute(library.symbol(name)?);
                text.print(format_args!("{}.{}", ask() >> 16, ask() & 0xffff))
            }
            Version::Searched => text.push(library.object.release_string()?),
        };
    }
    Some(text)
}

/// Gives the component, own words for its version, build and real path of each known library.
pub fn describe(mut tell: impl FnMut([&[u8]; 4])) {
    for library in held(|name| identify(name).is_some()) {
        let Some((component, how)) = identify(file_name(library.object.path())) else { continue };
        let real = resolved(&joined(&[library.object.path()]));
        let path = real.as_ref().map_or(library.object.path(), Text::bytes);
        let version = version(&library, how).unwrap_or_default();
        tell([component, version.bytes(), library.object.build().bytes(), path]);
    }
}
