//! Hides the hooks from a serial program that tests a weak `MPI_Init` to see whether it has MPI.

use core::ffi::{CStr, c_char};
use core::{ptr, slice};

use crate::shared::libraries::{Object, find_object};
use crate::{mpi, sys};

const PT_DYNAMIC: u32 = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STB_WEAK: u8 = 2;

#[repr(C)]
struct Relocation {
    offset: usize,
    info: u64,
    addend: i64,
}

#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    visibility: u8,
    section: u16,
    value: u64,
    size: u64,
}

/// Sets each weak reference that only this library satisfies back to null.
pub fn hide_hooks() {
    if sys::next("MPI_Init").is_none() {
        // SAFETY: the loader has checked and applied the tables that are read.
        find_object(|object| unsafe { hide_from(object) }.and(None::<()>));
    }
}

unsafe fn hide_from(object: &Object) -> Option<()> {
    let dynamic = object.segments().iter().find(|segment| segment.kind == PT_DYNAMIC)?;
    let entries = object.base.wrapping_add(dynamic.address) as *const [usize; 2];
    // SAFETY: the dynamic section ends in a null tag, and names tables that are mapped.
    unsafe {
        let value = |wanted| {
            let mut all = (0..).map(|at| *entries.add(at)).take_while(|[tag, _]| *tag != 0);
            all.find_map(|[tag, value]| (tag == wanted).then_some(value))
        };
        // On most machines the loader has already added the base.
        let table = |tag| value(tag).map(|at| if at < object.base { at + object.base } else { at });
        let (symbols, names) = (table(DT_SYMTAB)? as *const Symbol, table(DT_STRTAB)?);
        let count = value(DT_RELASZ).filter(|&size| size > 0)? / size_of::<Relocation>();
        let relocations = slice::from_raw_parts(table(DT_RELA)? as *const Relocation, count);
        for relocation in relocations.get(value(DT_RELACOUNT).unwrap_or(0)..)? {
            let symbol = &*symbols.add((relocation.info >> 32) as usize);
            let name = || CStr::from_ptr((names + symbol.name as usize) as *const c_char);
            let is_only_ours = |hook: &mpi::Hook| {
                hook.name.as_bytes() == name().to_bytes() && sys::next(hook.name).is_none()
            };
            if symbol.info >> 4 == STB_WEAK
                && symbol.section == 0
                && mpi::HOOKS.iter().any(is_only_ours)
            {
                clear(object.base.wrapping_add(relocation.offset));
            }
        }
    }
    Some(())
}

/// Writes through `/proc`, since the slot is read-only by now.
fn clear(slot: usize) {
    // SAFETY: the slot holds a pointer that would have been null without this library.
    unsafe {
        let memory = sys::open(c"/proc/self/mem".as_ptr(), sys::O_WRONLY | sys::O_CLOEXEC);
        if memory >= 0 {
            sys::pwrite(memory, ptr::from_ref(&0usize).cast(), size_of::<usize>(), slot as i64);
            sys::close(memory);
        }
    }
}
