//! The system's firewall. It is only ever read: the commands that open it are for the user to run.

use std::{process::Stdio, time::Duration};

use waystation_protocol::config::Startup;

use crate::describe::joined;

/// The name of the rule on Windows.
const RULE: &str = "waystation";
const MAC_TOOL: &str = "/usr/libexec/ApplicationFirewall/socketfilterfw";

fn ports(config: &Startup) -> Vec<u16> {
    [config.port(), config.link_port()].into_iter().filter(|port| *port != 0).collect()
}

fn ufw(ports: &[u16]) -> String {
    format!("sudo ufw allow {}/udp", joined(ports, ","))
}

fn firewalld(ports: &[u16]) -> String {
    let ports = joined(ports.iter().map(|port| format!("--add-port={port}/udp")), " ");
    format!("sudo firewall-cmd --permanent {ports} && sudo firewall-cmd --reload")
}

/// The commands that let other stations in.
pub fn openers(site: &super::Site, config: &Startup) -> Vec<String> {
    let ports = ports(config);
    if cfg!(windows) {
        let ports = joined(&ports, ",");
        vec![format!(
            "New-NetFirewallRule -DisplayName {RULE} -Direction Inbound -Protocol UDP -LocalPort {ports} \
             -Profile Private,Domain -Action Allow  # in PowerShell, as an administrator"
        )]
    } else if cfg!(target_os = "macos") {
        let program = super::quoted(&site.program);
        let ports = joined(&ports, " and ");
        vec![format!("sudo {MAC_TOOL} --add {program} --unblockapp {program}  # for UDP {ports}")]
    } else {
        vec![ufw(&ports), firewalld(&ports)]
    }
}

/// What may keep other stations out, with its fix.
pub struct Obstacle {
    pub cause: String,
    pub fix: String,
}

pub async fn obstacles(site: &super::Site, config: &Startup) -> Vec<Obstacle> {
    let ports = ports(config);
    let mut found = Vec::new();
    let mut note = |cause: String, fix: String| found.push(Obstacle { cause, fix });
    let opener = || openers(site, config).concat();
    if cfg!(windows) {
        let ask = async |script: &str| {
            output("powershell", &["-NoProfile", "-NonInteractive", "-Command", script]).await
        };
        let public = "[Console]::OutputEncoding = [Text.Encoding]::UTF8; \
            Get-NetConnectionProfile | Where-Object NetworkCategory -eq Public | ForEach-Object InterfaceAlias";
        for network in ask(public).await.unwrap_or_default().lines().filter(|line| !line.is_empty())
        {
            let alias = network.replace('\'', "''");
            note(
                format!("the network on {network} is set to Public, where Windows lets nothing in"),
                format!(
                    "if you trust it, as an administrator: Set-NetConnectionProfile -InterfaceAlias '{alias}' -NetworkCategory Private"
                ),
            );
        }
        let rules = format!(
            "@(Get-NetFirewallRule -DisplayName '{RULE}*' -ErrorAction Ignore | Where-Object Action -eq Allow).Count"
        );
        if ask(&rules).await.is_some_and(|count| count == "0") {
            note("Windows Firewall has no rule that lets waystation in".into(), opener());
        }
    } else if cfg!(target_os = "macos") {
        let is_on = output(MAC_TOOL, &["--getglobalstate"])
            .await
            .is_some_and(|state| state.contains("enabled"));
        if is_on
            && output(MAC_TOOL, &["--listapps"])
                .await
                .is_some_and(|apps| !apps.contains(&site.program))
        {
            note("the firewall is on, and does not list waystation".into(), opener());
        }
    } else {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        // Only root can read the rules.
        let rules = read("/etc/ufw/user.rules");
        let is_ufw_on = read("/etc/ufw/ufw.conf").lines().any(|line| line == "ENABLED=yes");
        if is_ufw_on && !ports.iter().all(|port| rules.contains(&port.to_string())) {
            note("ufw is on, and may not let the UDP ports in".into(), ufw(&ports));
        }

        let open = output("firewall-cmd", &["--list-ports"]).await;
        if open.is_some_and(|open| !ports.iter().all(|port| open.contains(&format!("{port}/udp"))))
        {
            note("firewalld is on, and does not list the UDP ports".into(), firewalld(&ports));
        }
    }
    found
}

/// None unless the program is there, and succeeds soon.
async fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = tokio::process::Command::new(program);
    let running = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
    let done = tokio::time::timeout(Duration::from_secs(10), running).await.ok()?.ok()?;
    if !done.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&done.stdout).trim().into())
}
