//! How tools and commands use discovery.

use std::{net::SocketAddr, time::Duration};

use waystation_protocol::{
    config::HostPort,
    error::{Code, Failure},
};

use crate::{
    hub::Hub,
    messages::{DiscoveryMsg, PeersMsg, ProbeAnswer, ProbeAnswers},
    runtime::Reply,
};

/// How long a host name may take to resolve.
const RESOLVE_LIMIT: Duration = Duration::from_secs(2);

pub(super) async fn resolve(
    hub: &Hub,
    HostPort { host, port }: &HostPort,
) -> Result<Vec<SocketAddr>, String> {
    let lookup = tokio::net::lookup_host((host.as_str(), *port));
    match hub.time().within(RESOLVE_LIMIT, lookup).await {
        Some(Ok(addresses)) => Ok(addresses.collect()),
        Some(Err(error)) => Err(format!("{host} does not resolve: {error}")),
        None => Err(format!("{host} did not resolve in time")),
    }
}

/// The station that answers at `host`, or why none did. Fails if this station cannot probe at all.
pub async fn ping(hub: &Hub, host: &HostPort) -> Result<Result<ProbeAnswer, String>, Failure> {
    let addresses = match resolve(hub, host).await {
        Ok(addresses) => addresses,
        Err(reason) => return Ok(Err(reason)),
    };
    let answers =
        ask(hub, Code::ProbeFailed, |reply| DiscoveryMsg::Ping(addresses.clone(), reply)).await?;
    let HostPort { host, port } = host;
    Ok(answers.into_iter().next().ok_or_else(|| {
        format!("no station answered on UDP port {port} of {host}; is it running, and its firewall open?")
    }))
}

/// Every station that answers, this one included.
pub async fn scan(hub: &Hub) -> Result<Vec<ProbeAnswer>, Failure> {
    ask(hub, Code::NetworkScanFailed, DiscoveryMsg::Scan).await
}

/// Asks discovery to probe. Returns only when the stations that answered are among the known hosts, so
/// that the caller can look them up.
async fn ask(
    hub: &Hub,
    code: Code,
    msg: impl FnMut(Reply<ProbeAnswers>) -> DiscoveryMsg,
) -> Result<Vec<ProbeAnswer>, Failure> {
    let answers = hub.discovery.ask_with_retry(hub.time(), msg).await?;
    let answers = answers.map_err(|problem| code.because(problem))?;
    hub.peers.ask_with_retry(hub.time(), PeersMsg::CatchUp).await?;
    Ok(answers)
}
