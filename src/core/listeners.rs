//! Where local clients connect: loopback TCP, and a Unix socket or named pipe.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use actors::net::{Channel, Io, Token};
use interprocess::local_socket::{
    GenericFilePath, ListenerOptions,
    tokio::{Listener, prelude::*},
};
use tempfile::TempDir;
use tokio::{net::TcpListener, task::JoinSet};

use crate::{ipc::HANDSHAKE_LIMIT, root::DataRoot};

/// Connections that have yet to prove the token, on each listener. Any user can open a TCP one.
const MAX_HANDSHAKES: usize = 128;
/// After a failed accept, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The local listeners. The core can work with either one missing.
pub struct Listeners {
    tcp: Option<TcpListener>,
    local: Option<Local>,
}

struct Local {
    listener: Listener,
    path: PathBuf,
    /// Holds the socket if the data root's path is too long for one.
    _folder: Option<TempDir>,
}

impl Listeners {
    pub async fn bind(root: &DataRoot) -> io::Result<Self> {
        match (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await, bind_local(root)) {
            (Err(error), Err(_)) => Err(error),
            (tcp, local) => {
                let warn =
                    |error: &io::Error| tracing::warn!("one local listener is missing: {error}");
                Ok(Self { tcp: tcp.inspect_err(warn).ok(), local: local.inspect_err(warn).ok() })
            }
        }
    }

    pub fn tcp_address(&self) -> Option<SocketAddr> {
        self.tcp.as_ref()?.local_addr().ok()
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.local.as_ref().map(|local| local.path.clone())
    }

    /// Gives `acceptor` each client that proves `token`.
    pub async fn serve(self, token: Token, acceptor: impl Fn(Channel) + Clone + Send + 'static) {
        let tcp = async {
            let Some(listener) = &self.tcp else { return };
            let accept = async || {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok(stream)
            };
            admit(accept, token, acceptor.clone()).await;
        };
        let local = async {
            let Some(Local { listener, .. }) = &self.local else { return };
            admit(async || listener.accept().await, token, acceptor.clone()).await;
        };
        tokio::join!(tcp, local);
    }
}

async fn admit<S: Io + 'static>(
    accept: impl AsyncFn() -> io::Result<S>,
    token: Token,
    acceptor: impl Fn(Channel) + Clone + Send + 'static,
) {
    let mut handshakes = JoinSet::new();
    loop {
        let Ok(stream) = accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };

        while handshakes.try_join_next().is_some() {}
        if handshakes.len() >= MAX_HANDSHAKES {
            handshakes.join_next().await;
        }
        let greeting = Channel::to_client(Box::new(stream), token);
        let acceptor = acceptor.clone();
        handshakes.spawn(async move {
            if let Ok(Ok(channel)) = tokio::time::timeout(HANDSHAKE_LIMIT, greeting).await {
                acceptor(channel);
            }
        });
    }
}

#[cfg(unix)]
fn bind_local(root: &DataRoot) -> io::Result<Local> {
    /// Some systems cut a socket's path at 104 bytes.
    const MAX_PATH_BYTES: usize = 100;

    let usual = root.socket_file();
    let (path, folder) = if usual.as_os_str().len() > MAX_PATH_BYTES {
        let folder = TempDir::with_prefix_in("waystation-", "/tmp")?;
        (folder.path().join("core.sock"), Some(folder))
    } else {
        (usual, None)
    };

    // The lock is ours, so a socket that is there is a dead core's.
    let name = path.clone().to_fs_name::<GenericFilePath>()?;
    // The core removes the socket when it stops, and only if the lock is still its own.
    let options = ListenerOptions::new().name(name).try_overwrite(true).reclaim_name(false);
    let listener = options.create_tokio()?;
    Ok(Local { listener, path, _folder: folder })
}

#[cfg(windows)]
fn bind_local(_: &DataRoot) -> io::Result<Local> {
    use interprocess::os::windows::local_socket::ListenerOptionsExt;

    let path = PathBuf::from(format!(r"\\.\pipe\waystation-{}", uuid::Uuid::new_v4()));
    let owner_only = crate::windows::user_only()?;
    let name = path.clone().to_fs_name::<GenericFilePath>()?;
    let listener =
        ListenerOptions::new().name(name).security_descriptor(owner_only).create_tokio()?;
    Ok(Local { listener, path, _folder: None })
}
