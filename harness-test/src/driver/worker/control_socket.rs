//! The socket between a worker and its parent. It comes as the worker's standard input, and first
//! brings the listeners that the worker's environment already points at: the mock's and the proxy's.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use super::protocol::SOCKET_VARIABLE;

const SPACE: usize = rustix::cmsg_space!(ScmRights(2));

/// Makes `command` start a worker, and returns the parent's end.
pub(super) fn attach(command: &mut Command, listeners: [TcpListener; 2]) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let (files, mut space) =
        (listeners.each_ref().map(AsFd::as_fd), [MaybeUninit::uninit(); SPACE]);
    let mut message = SendAncillaryBuffer::new(&mut space);
    message.push(SendAncillaryMessage::ScmRights(&files));
    // Files cannot be sent without a byte.
    sendmsg(&ours, &[IoSlice::new(b" ")], &mut message, SendFlags::empty())?;
    command.env(SOCKET_VARIABLE, identity(&theirs)?).stdin(std::os::fd::OwnedFd::from(theirs));
    Ok(ours)
}

/// Whether this process was started as a worker, and has yet to [`take`] its socket. The app's own
/// children inherit the variable, but not the socket that it names.
pub(crate) fn is_worker() -> bool {
    std::env::var(SOCKET_VARIABLE).is_ok_and(|named| identity(io::stdin()).ok() == Some(named))
}

/// The worker's end and its listeners. The app is left with an empty standard input.
pub(super) fn take() -> io::Result<(UnixStream, [TcpListener; 2])> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut message, RecvFlags::empty())?;
    let Some(RecvAncillaryMessage::ScmRights(mut files)) = message.drain().next() else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    // Unlike the file that was received, a clone is not inherited by the app's children.
    let mut next = || files.next().ok_or(io::ErrorKind::InvalidData)?.try_clone();
    Ok((socket, [next()?.into(), next()?.into()]))
}

fn identity(file: impl AsFd) -> io::Result<String> {
    let stat = rustix::fs::fstat(file)?;
    Ok(format!("{}:{}", stat.st_dev, stat.st_ino))
}
