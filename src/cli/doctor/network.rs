//! Checks the ports, the firewall, and which other stations answer.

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

const FIX_UNREACHABLE: &str =
    "check that its core runs, and that both firewalls let the UDP ports in";

pub async fn check(site: &Site, config: &Config, core: &Core, found: &mut Findings) {
    let startup = &config.startup;
    if let Some(warning) = &core.health.identity_warning {
        found.fail(Subject::Peers, warning, "run `waystation identity reset` on the copy");
    }
    if let Some(problem) = &core.health.net_problem {
        let fix = "end the program that has the port, or set port or listen in config.json and run \
                   `waystation core stop`";
        return found.fail(Subject::Ports, problem, fix);
    }
    let configured = (startup.listen, startup.port(), startup.link_port());
    let (address, port, link_port) = core.health.listening.unwrap_or(configured);
    let ports = format!("UDP {port} and {link_port} on {address}");
    if (address, port, link_port) == configured {
        found.ok(Subject::Ports, ports);
    } else {
        let problem = format!("the core still uses {ports}, although config.json has changed");
        found.warn(Subject::Ports, problem, "run `waystation core stop`");
    }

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
    for obstacle in obstacles {
        found.warn(Subject::Firewall, obstacle.cause, obstacle.fix);
    }

    if let Err(error) = check_peers(config, core, found).await {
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
        socket.set_broadcast(true)?;
        socket.send_to(&[], (to, port))
    };

    for interface in if_addrs::get_if_addrs().unwrap_or_default() {
        let if_addrs::IfAddr::V4(own) = interface.addr else { continue };
        if own.broadcast.is_none() || own.is_loopback() {
            continue;
        }
        let broadcast = own.ip | !own.netmask;
        if send(broadcast).is_err_and(|error| error.kind() == io::ErrorKind::HostUnreachable) {
            return true;
        }
    }
    false
}

async fn check_peers(config: &Config, core: &Core, found: &mut Findings) -> anyhow::Result<()> {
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
        /// No link to the station could be opened.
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
    let pongs = futures_util::future::join_all(pings).await;
    for (peer, pong) in config.peers.iter().zip(pongs) {
        if let Some(reason) = pong?.reason {
            found.warn(
                Subject::Peers,
                format!("{}:{}, from config.json: {reason}", peer.host, peer.port),
                FIX_UNREACHABLE,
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
            (false, _) => {
                found.warn(Subject::Peers, format!("{who} does not answer"), FIX_UNREACHABLE)
            }
        }
    }
    if hosts.is_empty() {
        let detail = "no other station answers; where broadcasts do not pass, run \
                      `waystation peer add HOST`";
        found.ok(Subject::Peers, detail);
    }
    Ok(())
}
