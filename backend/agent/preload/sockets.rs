//! Looks at the state of a rank's TCP connections, without touching what goes through them.

use core::ffi::{c_char, c_int, c_uint, c_void};
use core::ptr;

use crate::marker::Markers;
use crate::shared::text::Text;
use crate::sys;

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
const SOL_SOCKET: c_int = 1;
/// Unlike `getpeername`, this also answers for a socket that is still connecting.
const SO_PEERNAME: c_int = 28;
const IPPROTO_TCP: c_int = 6;
const TCP_INFO: c_int = 11;
const ESTABLISHED: u8 = 1;
const SYN_SENT: u8 = 2;
const CLOSE_WAIT: u8 = 8;
const EBADF: c_int = 9;
/// Descriptors are handed out lowest first, so a gap this long is the end.
const UNUSED_RUN: u32 = 64;
const MAX_DESCRIPTORS: c_int = 8192;
/// Per rank, which keeps the markers of a large launch in proportion to its size.
const MAX_PEERS: usize = 8;

/// An IPv6 address, or an IPv4 one mapped into IPv6.
type Address = [u8; 16];

/// The start of `struct ifaddrs`.
#[repr(C)]
struct Interface {
    next: *const Interface,
    name: *const c_char,
    flags: c_uint,
    address: *const u8,
}

unsafe extern "C" {
    fn getsockopt(
        socket: c_int,
        level: c_int,
        name: c_int,
        to: *mut c_void,
        size: &mut u32,
    ) -> c_int;
    fn getsockname(socket: c_int, address: *mut c_void, size: &mut u32) -> c_int;
    safe fn getifaddrs(first: &mut *const Interface) -> c_int;
    fn freeifaddrs(first: *const Interface);
}

/// # Safety
/// `socket_address` must point to a whole `struct sockaddr` of the family that it names.
unsafe fn address(socket_address: *const u8) -> Option<Address> {
    // SAFETY: the offsets are those of `sockaddr_in` and `sockaddr_in6`.
    let address = unsafe {
        match socket_address.cast::<u16>().read_unaligned() {
            AF_INET => {
                let [a, b, c, d] = socket_address.add(4).cast::<[u8; 4]>().read();
                core::net::Ipv4Addr::new(a, b, c, d).to_ipv6_mapped()
            }
            AF_INET6 => socket_address.add(8).cast::<Address>().read().into(),
            _ => return None,
        }
    };
    (!address.to_canonical().is_loopback()).then(|| address.octets())
}

fn add(markers: &mut Markers, kind: &str, address: Address) {
    let mut text = Text::<48>::default();
    text.print(format_args!("{}", core::net::Ipv6Addr::from(address).to_canonical()));
    markers.add(kind, &[text.bytes()]);
}

pub fn add_addresses(markers: &mut Markers) {
    let mut first = ptr::null();
    if getifaddrs(&mut first) != 0 {
        return;
    }
    // SAFETY: the list is as getifaddrs made it, and is freed once.
    unsafe {
        let all = core::iter::successors(first.as_ref(), |interface| interface.next.as_ref());
        for interface in all.filter(|interface| !interface.address.is_null()) {
            if let Some(address) = address(interface.address) {
                add(markers, "address", address);
            }
        }
        freeifaddrs(first);
    }
}

/// The other end of a socket, unless that is this node.
fn remote_peer(socket: c_int) -> Option<Address> {
    let (mut own, mut peer, mut size) = ([0u8; 128], [0u8; 128], 128);
    // SAFETY: both buffers hold any socket address. The peer's is as long as the socket's own.
    unsafe {
        getsockname(socket, own.as_mut_ptr().cast(), &mut size);
        getsockopt(socket, SOL_SOCKET, SO_PEERNAME, peer.as_mut_ptr().cast(), &mut size);
        address(peer.as_ptr()).filter(|&peer| Some(peer) != address(own.as_ptr()))
    }
}

#[derive(Default)]
struct Peers {
    addresses: [Address; MAX_PEERS],
    count: usize,
}

impl Peers {
    fn contains(&self, peer: &Address) -> bool {
        self.addresses[..self.count].contains(peer)
    }

    /// Whether the peer was new and there was room for it.
    fn insert(&mut self, peer: Address) -> bool {
        let fits = self.count < MAX_PEERS && !self.contains(&peer);
        if fits {
            self.addresses[self.count] = peer;
            self.count += 1;
        }
        fits
    }
}

/// What a rank's earlier looks at its sockets have shown.
#[derive(Default)]
pub struct Survey {
    reached: Peers,
    connecting: Peers,
    blocked: Peers,
    unblocked: Peers,
}

impl Survey {
    /// Marks the peers newly reached, and those that have not answered since the last look.
    /// Tells whether any connection is still being made.
    pub fn take(&mut self, markers: &mut Markers) -> bool {
        let earlier = core::mem::take(&mut self.connecting);
        let mut unused = 0;
        for socket in 0..MAX_DESCRIPTORS {
            let (mut state, mut size) = (0u8, 1);
            // SAFETY: the state is the first byte of `struct tcp_info`, and only it is asked for.
            let status = unsafe {
                getsockopt(socket, IPPROTO_TCP, TCP_INFO, (&raw mut state).cast(), &mut size)
            };
            unused = if status != 0 && sys::errno() == EBADF { unused + 1 } else { 0 };
            if unused > UNUSED_RUN {
                break;
            }
            let Some(peer) = (status == 0).then(|| remote_peer(socket)).flatten() else { continue };
            if state == SYN_SENT {
                self.connecting.insert(peer);
                if earlier.contains(&peer) && self.blocked.insert(peer) {
                    add(markers, "blocked", peer);
                }
            } else if matches!(state, ESTABLISHED | CLOSE_WAIT) {
                let was_blocked = self.blocked.contains(&peer);
                if if was_blocked { &mut self.unblocked } else { &mut self.reached }.insert(peer) {
                    add(markers, "reached", peer);
                }
            }
        }
        self.connecting.count > 0
    }
}
