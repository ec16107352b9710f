//! The streams of a simulated link. They carry commits, and break off when either core ends.

use std::io;

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, mpsc};

use crate::net::{Stream, Streams};

/// It is small, so that a transfer takes many turns.
const BUFFER_BYTES: usize = 256;

pub struct SimStreams {
    opened: mpsc::UnboundedSender<Stream>,
    offered: Mutex<mpsc::UnboundedReceiver<Stream>>,
}

impl SimStreams {
    /// The two ends of one link.
    pub fn pair() -> (Self, Self) {
        let (we_open, they_accept) = mpsc::unbounded_channel();
        let (they_open, we_accept) = mpsc::unbounded_channel();
        (
            Self { opened: we_open, offered: we_accept.into() },
            Self { opened: they_open, offered: they_accept.into() },
        )
    }
}

impl Streams for SimStreams {
    fn open(&self) -> BoxFuture<'_, io::Result<Stream>> {
        Box::pin(async {
            let (ours, theirs) = tokio::io::duplex(BUFFER_BYTES);
            self.opened.send(Stream(Box::new(theirs))).map_err(|_| io::ErrorKind::NotConnected)?;
            Ok(Stream(Box::new(ours)))
        })
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Stream>> {
        Box::pin(async {
            self.offered.lock().await.recv().await.ok_or(io::ErrorKind::NotConnected.into())
        })
    }
}
