use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::Value;

use super::Station;

/// A station's viewer, which is stopped when this is dropped.
pub struct Viewer {
    station: Station,
    pub host: String,
    /// The start of each page's path.
    pub base: String,
    pub cookie: String,
}

impl Viewer {
    pub fn start(station: &Station) -> Self {
        Self::enter(station, &station.cli(&["view", "--no-open", "--port", "0"]))
    }

    /// Opens an address that `view` has printed.
    pub fn enter(station: &Station, url: &str) -> Self {
        let (host, entrance) = url.trim()["http://".len()..].split_once('/').unwrap();
        let mut viewer = Self {
            station: station.clone(),
            host: host.into(),
            base: String::new(),
            cookie: String::new(),
        };
        let (_, answer) =
            viewer.request(&format!("GET /{entrance}"), &[&format!("Host: {host}")], "");
        let header = |name| answer.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        viewer.base = header("location: ").trim_end_matches('/').into();
        viewer.cookie = format!("Cookie: {}", header("set-cookie: ").split_once(';').unwrap().0);
        viewer
    }

    /// An address that has not been used.
    pub fn url(&self) -> String {
        self.station.cli(&["view", "--no-open"]).trim().into()
    }

    /// The status, and the whole answer. `headers` are all that are sent.
    pub fn request(&self, line: &str, headers: &[&str], body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let mut answer = String::new();
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let request = format!(
            "{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream
            .write_all(request.as_bytes())
            .and_then(|()| stream.read_to_string(&mut answer))
            .unwrap();
        (answer[9..12].parse().unwrap(), answer)
    }

    /// As its owner's browser asks. The path in `line` is below the base.
    pub fn ask(&self, line: &str, headers: &[&str], body: &str) -> (u16, String) {
        self.request(
            &line.replacen(' ', &format!(" {}", self.base), 1),
            &[&[format!("Host: {}", self.host).as_str(), &self.cookie], headers].concat(),
            body,
        )
    }

    /// Sends a form, as a page of `origin` would.
    pub fn submit(&self, origin: &str, control: &Value, text: &str) -> (u16, String) {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let form =
            form.append_pair("control", &control.to_string()).append_pair("text", text).finish();
        self.ask(
            "POST /act",
            &[&format!("Origin: {origin}"), "Content-Type: application/x-www-form-urlencoded"],
            &form,
        )
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let (status, page) = self.ask(&format!("GET {path}"), &[], "");
        assert_eq!(status, 200, "{path}: {page}");
        page
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.station.run(&["view", "--stop"]);
    }
}
