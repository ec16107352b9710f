//! The bridge's standard input and output.
//!
//! tokio's own go through another thread for each read, write and flush, which costs a call more than the
//! bridge's own work does. A client's pipe or socket can be polled instead.

use tokio::io::{AsyncRead, AsyncWrite};

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub fn open() -> (Input, Output) {
    #[cfg(unix)]
    if let Ok(polled) = polled() {
        return polled;
    }
    (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()))
}

/// Fails for a file, which cannot be polled, and for a terminal, whose shell would be left with its flags.
#[cfg(unix)]
fn polled() -> std::io::Result<(Input, Output)> {
    use std::{
        fs::File,
        io,
        os::{fd::AsFd, unix::fs::FileTypeExt},
    };

    use tokio::net::unix::pipe::{Receiver, Sender};

    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    for end in [&input, &output] {
        let kind = end.metadata()?.file_type();
        if !kind.is_fifo() && !kind.is_socket() {
            return Err(io::ErrorKind::Unsupported.into());
        }
    }

    rustix::io::ioctl_fionbio(&input, true)?;
    rustix::io::ioctl_fionbio(&output, true)?;
    Ok((
        Box::new(Receiver::from_file_unchecked(input)?),
        Box::new(Sender::from_file_unchecked(output)?),
    ))
}
