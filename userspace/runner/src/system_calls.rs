//! The system calls in which threads sleep, and what they wait for there.

use lockscope_model::Text;
use lockscope_probe::Unloaded;
use lockscope_probe::abi::awaited;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaits {
    Input,
    /// Input, from a socket or a message queue.
    Message,
    /// Input, for an event loop.
    Epoll,
    /// A signal or a child, or a completion for which the kernel does not say that I/O is under way.
    Event,
    /// Input if the first argument is a socket, pipe or terminal, and the disk otherwise.
    Read,
    Write,
    /// Input, unless this argument is zero: with no descriptors the call is a timed sleep.
    Descriptors(usize),
    Timer,
    Io,
    Futex,
    Unknown,
}

macro_rules! system_calls {
    ($($(#[$only:meta])? $number:ident => $awaits:expr,)+) => {
        &[$($(#[$only])? (libc::$number, stringify!($number), $awaits),)+]
    };
}

const KNOWN: &[(i64, &str, Awaits)] = system_calls! {
    SYS_recvfrom => Awaits::Message,
    SYS_recvmsg => Awaits::Message,
    SYS_recvmmsg => Awaits::Message,
    SYS_accept => Awaits::Input,
    SYS_accept4 => Awaits::Input,
    SYS_epoll_pwait => Awaits::Epoll,
    SYS_epoll_pwait2 => Awaits::Epoll,
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait => Awaits::Epoll,
    SYS_msgrcv => Awaits::Message,
    SYS_mq_timedreceive => Awaits::Message,
    SYS_wait4 => Awaits::Event,
    SYS_waitid => Awaits::Event,
    SYS_clone => Awaits::Event,
    SYS_clone3 => Awaits::Event,
    #[cfg(target_arch = "x86_64")] SYS_vfork => Awaits::Event,
    SYS_rt_sigtimedwait => Awaits::Event,
    SYS_rt_sigsuspend => Awaits::Event,
    #[cfg(target_arch = "x86_64")] SYS_pause => Awaits::Event,
    SYS_restart_syscall => Awaits::Event,
    SYS_io_uring_enter => Awaits::Event,
    SYS_read => Awaits::Read,
    SYS_readv => Awaits::Read,
    SYS_pread64 => Awaits::Read,
    SYS_preadv => Awaits::Read,
    SYS_preadv2 => Awaits::Read,
    SYS_write => Awaits::Write,
    SYS_writev => Awaits::Write,
    SYS_pwrite64 => Awaits::Write,
    SYS_pwritev => Awaits::Write,
    SYS_pwritev2 => Awaits::Write,
    SYS_sendto => Awaits::Write,
    SYS_sendmsg => Awaits::Write,
    SYS_sendmmsg => Awaits::Write,
    SYS_msgsnd => Awaits::Write,
    SYS_mq_timedsend => Awaits::Write,
    SYS_pselect6 => Awaits::Descriptors(0),
    #[cfg(target_arch = "x86_64")] SYS_select => Awaits::Descriptors(0),
    SYS_ppoll => Awaits::Descriptors(1),
    #[cfg(target_arch = "x86_64")] SYS_poll => Awaits::Descriptors(1),
    SYS_nanosleep => Awaits::Timer,
    SYS_clock_nanosleep => Awaits::Timer,
    SYS_fsync => Awaits::Io,
    SYS_fdatasync => Awaits::Io,
    SYS_msync => Awaits::Io,
    SYS_sync => Awaits::Io,
    SYS_syncfs => Awaits::Io,
    #[cfg(target_arch = "x86_64")] SYS_sync_file_range => Awaits::Io,
    #[cfg(target_arch = "x86_64")] SYS_sendfile => Awaits::Io,
    SYS_splice => Awaits::Io,
    SYS_connect => Awaits::Io,
    SYS_io_getevents => Awaits::Io,
    SYS_futex => Awaits::Futex,
    SYS_futex_waitv => Awaits::Futex,
    SYS_openat => Awaits::Unknown,
    SYS_close => Awaits::Unknown,
    SYS_flock => Awaits::Unknown,
    SYS_fcntl => Awaits::Unknown,
    SYS_ioctl => Awaits::Unknown,
    SYS_mmap => Awaits::Unknown,
    SYS_munmap => Awaits::Unknown,
    SYS_mprotect => Awaits::Unknown,
    SYS_madvise => Awaits::Unknown,
    SYS_brk => Awaits::Unknown,
    SYS_execve => Awaits::Unknown,
    SYS_semop => Awaits::Unknown,
    SYS_semtimedop => Awaits::Unknown,
};

pub(crate) fn tell_programs(programs: &mut Unloaded<'_>) {
    let Some(constants) = programs.maps.rodata_data.as_deref_mut() else { return };
    for &(number, _, awaits) in KNOWN {
        let shared = match awaits {
            Awaits::Input | Awaits::Event => awaited::AWAITS_NEWS,
            Awaits::Message => awaited::AWAITS_MESSAGE,
            Awaits::Epoll => awaited::AWAITS_EVENTS,
            Awaits::Read => awaited::AWAITS_READ,
            Awaits::Write => awaited::AWAITS_WRITE,
            Awaits::Descriptors(0) => awaited::AWAITS_SELECTED,
            Awaits::Descriptors(_) => awaited::AWAITS_POLLED,
            Awaits::Timer => awaited::AWAITS_TIMER,
            Awaits::Io => awaited::AWAITS_IO,
            Awaits::Futex | Awaits::Unknown => awaited::AWAITS_UNKNOWN,
        };
        constants.awaited_in_call[number as usize] = shared.0 as u8;
    }
}

fn find(number: i64) -> Option<&'static (i64, &'static str, Awaits)> {
    KNOWN.iter().find(|known| known.0 == number)
}

pub(crate) fn awaits(number: i64) -> Awaits {
    find(number).map_or(Awaits::Unknown, |known| known.2)
}

pub(crate) fn name(number: i64) -> Text {
    match find(number) {
        Some((_, name, _)) => name.trim_start_matches("SYS_").into(),
        None => format!("system call {number}").into(),
    }
}
