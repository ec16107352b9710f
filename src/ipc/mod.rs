//! Reaching the running core.

pub mod console;
pub mod launch;
pub mod predecessor;
pub mod stopping;

use std::{io, net::SocketAddr, path::Path, time::Duration};

use actors::net::{Channel, Io};
use interprocess::local_socket::{
    GenericFilePath,
    tokio::{Stream, prelude::*},
};
use tokio::net::TcpStream;
use waystation_protocol::{
    admin::{Admin, AdminAnswer},
    error::{Code, Failure},
    ipc::{ToClient, ToCore},
};

use crate::{
    core_file::{CoreFile, CoreStatus},
    root::{DataRoot, variable},
};

/// A core that takes longer over the handshake is hung, or the port is someone else's by now.
pub const HANDSHAKE_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Transport {
    Auto,
    Tcp,
    Pipe,
}

impl Transport {
    pub fn chosen() -> io::Result<Self> {
        let Some(name) = variable("WAYSTATION_IPC_TRANSPORT") else { return Ok(Self::Auto) };
        let problem = format!("WAYSTATION_IPC_TRANSPORT is {name:?}; use auto, tcp or pipe");
        name.parse().map_err(|_| io::Error::new(io::ErrorKind::InvalidInput, problem))
    }
}

/// Connects to a Unix socket, or on Windows to a named pipe.
pub async fn open_local(path: &Path) -> io::Result<Stream> {
    Stream::connect(path.to_fs_name::<GenericFilePath>()?).await
}

/// On Windows it tries loopback TCP first, which also crosses logon sessions. Elsewhere it tries the
/// socket first, which is quicker.
pub async fn connect(root: &DataRoot) -> io::Result<Channel> {
    let transport = Transport::chosen()?;
    // The lock is checked first. Windows takes seconds to find that nobody listens on a port, and
    // another program may be listening there by now.
    let core = root.live_core().ok_or(io::ErrorKind::NotConnected)?;
    let mut outcome = Err(io::ErrorKind::NotConnected.into());
    if core.status != CoreStatus::Ready {
        return outcome;
    }

    let order = if cfg!(windows) {
        [Transport::Tcp, Transport::Pipe]
    } else {
        [Transport::Pipe, Transport::Tcp]
    };
    for next in order.into_iter().filter(|next| [Transport::Auto, *next].contains(&transport)) {
        match (next, core.ipc.tcp, &core.endpoint) {
            (Transport::Tcp, Some(address), _) => outcome = greet(open_tcp(address), &core).await,
            (Transport::Pipe, _, Some(path)) => outcome = greet(open_local(path), &core).await,
            _ => {}
        }
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

async fn open_tcp(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn greet(
    open: impl Future<Output = io::Result<impl Io + 'static>>,
    core: &CoreFile,
) -> io::Result<Channel> {
    let greeting = async { Channel::to_core(Box::new(open.await?), core.token).await };
    tokio::time::timeout(HANDSHAKE_LIMIT, greeting).await?
}

/// Like [`admin`], but starts a core if there is none.
pub async fn ask_core(root: &DataRoot, request: Admin) -> anyhow::Result<AdminAnswer> {
    start_core(root).await?;
    Ok(admin(root, request).await?)
}

/// Starts a core, unless one is running.
pub async fn start_core(root: &DataRoot) -> anyhow::Result<()> {
    launch::ensure(&std::env::current_exe()?, root).await.map_err(|cause| {
        Code::CoreStartupFailed.because(format!("The core does not start: {cause}"))
    })?;
    if root.live_core().is_some_and(|core| core.is_waiting()) {
        return Err(predecessor::failure().into());
    }
    Ok(())
}

/// Asks the running core something on a person's behalf.
pub async fn admin(root: &DataRoot, request: Admin) -> Result<AdminAnswer, Failure> {
    const LIMIT: Duration = Duration::from_secs(70);

    let asking = async {
        let mut channel = connect(root).await?;
        channel.send(&ToCore::Admin { request }).await?;
        loop {
            match tokio::time::timeout(LIMIT, channel.expect()).await?? {
                ToClient::Admin { answer } => return io::Result::Ok(Ok(answer)),
                ToClient::Refused { failure } => return Ok(Err(failure)),
                _ => {}
            }
        }
    };
    asking.await.map_err(|error| {
        Code::CoreUnavailable.because(format!("The core does not answer: {error}"))
    })?
}
