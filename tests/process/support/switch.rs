//! Network namespaces that one switch joins, and nothing leads out of.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use super::{Station, signal};

/// What a command line prints, which must succeed. No word of it has a space.
#[track_caller]
pub fn run(line: &str) -> String {
    let mut words = line.split_whitespace();
    let done = Command::new(words.next().unwrap()).args(words).output();
    let done = done.unwrap_or_else(|error| panic!("{line}: {error}"));
    assert!(done.status.success(), "{line}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).into()
}

/// Runs a command line when it is dropped.
pub struct Undo(pub String);

impl Drop for Undo {
    fn drop(&mut self) {
        let mut words = self.0.split_whitespace();
        let _ = Command::new(words.next().unwrap()).args(words).status();
    }
}

pub struct Switch {
    name: String,
    namespaces: Vec<Undo>,
    /// Holds the machines' homes.
    folder: PathBuf,
}

impl Switch {
    pub fn new() -> Self {
        Self::under(&std::env::temp_dir())
    }

    pub fn under(folder: &Path) -> Self {
        // Not by process id: a run that was killed leaves its names behind, and ids repeat in a container.
        let name = format!("ws{:08x}", rand::random::<u32>());
        let mut switch = Self { name, namespaces: Vec::new(), folder: folder.into() };
        switch.add_namespace(&switch.name.clone());
        switch.ip("link add switch up type bridge");
        switch.ip("address add 10.77.0.254/24 dev switch");
        switch
    }

    fn add_namespace(&mut self, name: &str) {
        run(&format!("ip netns add {name}"));
        self.namespaces.push(Undo(format!("ip netns delete {name}")));
    }

    pub fn ip(&self, arguments: &str) {
        run(&format!("ip -n {} {arguments}", self.name));
    }

    /// Runs `ip` on a machine that is plugged in.
    pub fn ip_on(&self, number: u8, arguments: &str) {
        run(&format!("ip -n {}-{number} {arguments}", self.name));
    }

    /// All that a machine has been sent.
    #[allow(dead_code, reason = "for the benchmark")]
    pub fn bytes_to(&self, number: u8) -> u64 {
        let port = run(&format!("ip -n {} -s -j link show port{number}", self.name));
        serde_json::from_str::<serde_json::Value>(&port).unwrap()[0]["stats64"]["tx"]["bytes"]
            .as_u64()
            .unwrap()
    }

    /// Adds a second network, `other`, and routes between the two.
    pub fn add_router(&self) {
        self.ip("link add other up type bridge");
        self.ip("address add 10.78.0.254/24 dev other");
        let mut forward = Command::new("ip");
        forward.args([
            "netns",
            "exec",
            &self.name,
            "sh",
            "-c",
            "echo 1 > /proc/sys/net/ipv4/ip_forward",
        ]);
        assert!(forward.status().unwrap().success());
    }

    /// Gives a machine the address `SUBNET.host`, in place of the one it has.
    pub fn readdress(&self, number: u8, subnet: &str, host: u8) {
        self.ip_on(number, "address flush dev eth0");
        self.ip_on(number, &format!("address add {subnet}.{host}/24 dev eth0"));
        self.ip_on(number, &format!("route replace default via {subnet}.254"));
    }

    /// Its default route ends at the switch, so that the capture shows any packet for the outside.
    pub fn plug_in(&mut self, number: u8) -> Station {
        self.plug_in_after(number, &[])
    }

    /// `before` are `ip` commands that the machine runs first.
    pub fn plug_in_after(&mut self, number: u8, before: &[&str]) -> Station {
        let host = format!("{}-{number}", self.name);
        self.add_namespace(&host);
        for arguments in before.iter() {
            self.ip_on(number, arguments);
        }
        self.ip(&format!(
            "link add port{number} up master switch type veth peer name eth0 netns {host}"
        ));
        for arguments in [
            "link set lo up",
            "link set eth0 up",
            &format!("address add 10.77.0.{number}/24 dev eth0"),
            "route add default via 10.77.0.254",
        ] {
            self.ip_on(number, arguments);
        }
        Station::in_namespace(&self.folder, &host)
    }

    pub fn capture(&self, file: &Path) -> Capture {
        let mut tcpdump = Command::new("ip");
        tcpdump.args([
            "netns",
            "exec",
            &self.name,
            "tcpdump",
            "-i",
            "switch",
            "-Z",
            "root",
            "--immediate-mode",
            "-w",
        ]);
        let mut tcpdump = tcpdump.arg(file).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = String::new();
        BufReader::new(tcpdump.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
        assert!(said.contains("listening"), "{said}");
        Capture(tcpdump)
    }
}

pub struct Capture(Child);

impl Drop for Capture {
    fn drop(&mut self) {
        signal(self.0.id(), sysinfo::Signal::Interrupt);
        let _ = self.0.wait();
    }
}
