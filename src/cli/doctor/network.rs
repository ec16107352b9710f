//! The way to other stations: ports, the firewall, and who answers.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, UdpSocket},
};

use serde::Deserialize;
use serde_json::json;
use waystation_protocol::{config::Config, dispatch::Trust, text::Name};

use super::{Findings, Subject, station::Core};
use crate::{
    cli::session::fetch,
    setup::{Site, firewall},
};

const REACH: &str = "check that its core runs, and that both firewalls let the UDP ports in";

pub async fn check(site: &Site, config: &Config, core: &Core, found: &mut Findings) {
    let startup = &config.startup;
    if let Some(warning) = &core.health.identity_warning {
        found.fail(Subject::Peers, warning, "run `waystation identity reset` on the copy");
    }
    if let Some(problem) = &core.health.net_problem {
        return found.fail(Subject::Ports, problem, "end the program that has the port, or set port or listen in config.json and run `waystation core stop`");
    }
    found.ok(
        Subject::Ports,
        format!("UDP {} and {} on {}", startup.port(), startup.link_port(), startup.listen),
    );
    let obstacles = if startup.listen.is_loopback() {
        Vec::new()
    } else {
        firewall::obstacles(site, startup).await
    };
    if cfg!(target_os = "macos") && config.discovery && is_lan_denied(startup.port()) {
        let fix =
            "allow your terminal or editor in System Settings, Privacy & Security, Local Network";
        found.fail(Subject::Firewall, "macOS blocks traffic to the LAN (no route to host)", fix);
    } else if obstacles.is_empty() {
        found.ok(Subject::Firewall, "none was found in the way");
    }
    obstacles
        .into_iter()
        .for_each(|obstacle| found.warn(Subject::Firewall, obstacle.cause, obstacle.fix));
    if let Err(error) = peers(config, core, found).await {
        found.fail(
            Subject::Peers,
            format!("{error:#}"),
            "run `waystation core stop`, and try again",
        );
    }
}

/// Whether the system refuses an empty datagram to a subnet that discovery broadcasts to.
fn is_lan_denied(port: u16) -> bool {
    let send = |to: Ipv4Addr| {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        socket.set_broadcast(true).and_then(|()| socket.send_to(&[], (to, port)))
    };
    if_addrs::get_if_addrs().unwrap_or_default().iter().any(|interface| match &interface.addr {
        if_addrs::IfAddr::V4(own) if own.broadcast.is_some() && !own.is_loopback() => {
            send(own.ip | !own.netmask)
                .is_err_and(|error| error.kind() == io::ErrorKind::HostUnreachable)
        }
        _ => false,
    })
}

async fn peers(config: &Config, core: &Core, found: &mut Findings) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Hosts {
        hosts: Vec<Host>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Host {
        identity_name: Name,
        address: IpAddr,
        online: bool,
        participants: Participants,
        trust: Trust,
    }
    #[derive(PartialEq, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    enum Participants {
        Supported,
        /// No link came about.
        #[serde(other)]
        Unknown,
    }
    #[derive(Deserialize)]
    struct Pong {
        reason: Option<String>,
    }

    let pings = config.peers.iter().map(|peer| {
        fetch::<Pong>(&core.session, "ws_ping", json!({"address": peer.host, "port": peer.port}))
    });
    for (peer, pong) in config.peers.iter().zip(futures_util::future::join_all(pings).await) {
        if let Some(reason) = pong?.reason {
            found.warn(
                Subject::Peers,
                format!("{}:{}, from config.json: {reason}", peer.host, peer.port),
                REACH,
            );
        }
    }
    let Hosts { mut hosts } = fetch(&core.session, "ws_list_hosts", json!({})).await?;
    hosts.retain(|host| host.trust != Trust::Blocked);
    for host in &hosts {
        let who = format!("{} at {}", host.identity_name.quoted(), host.address);
        match (host.online, &host.participants) {
            (true, Participants::Supported) => {
                found.ok(Subject::Peers, format!("{who} answers, and takes a link"))
            }
            (true, Participants::Unknown) => found.warn(
                Subject::Peers,
                format!("{who} answers, but takes no link"),
                "let its linkPort through its firewall",
            ),
            (false, _) => found.warn(Subject::Peers, format!("{who} does not answer"), REACH),
        }
    }
    if hosts.is_empty() {
        found.ok(Subject::Peers, "no other station answers; where broadcasts do not pass, run `waystation peer add HOST`");
    }
    Ok(())
}
