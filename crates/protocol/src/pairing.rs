//! The code with which a person pairs two of their stations.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
    time::Duration,
};

use data_encoding::BASE32_NOPAD;
use serde::{Deserialize, Serialize};

use crate::{
    contact::Contact,
    ids::{Nonce, StationKey, digest},
    serde_as_text,
    text::Name,
};

pub const CODE_LIFETIME: Duration = Duration::from_secs(10 * 60);
/// The most addresses that a station gives for itself.
pub const MAX_ADDRESSES: usize = 8;
/// It names the format. It has only letters and digits, like the rest, so a double click selects all.
pub const PREFIX: &str = "wspair1";
pub const CHECKSUM_BYTES: usize = 3;

#[derive(Clone, PartialEq)]
pub struct PairingCode(Fields);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Fields {
    key: [u8; 32],
    secret: [u8; 16],
    port: u16,
    link_port: u16,
    addresses: Vec<IpAddr>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadCode {
    #[error(
        "a pairing code starts with {PREFIX}; `waystation pair` on the other machine prints one"
    )]
    NotACode,
    #[error("the code is incomplete or mistyped; copy all of it again")]
    Damaged,
}

impl PairingCode {
    pub fn new(
        key: StationKey,
        secret: Nonce,
        (port, link_port): (u16, u16),
        addresses: Vec<IpAddr>,
    ) -> Self {
        Self(Fields { key: key.0, secret: secret.0, port, link_port, addresses })
    }

    pub fn key(&self) -> StationKey {
        StationKey(self.0.key)
    }

    pub fn secret(&self) -> Nonce {
        Nonce(self.0.secret)
    }

    /// One contact for each address of the station that made the code.
    pub fn contacts(&self) -> impl Iterator<Item = Contact> {
        let key = self.key();
        self.0.addresses.iter().take(MAX_ADDRESSES).map(move |ip| Contact {
            key,
            name: Name::fitted(&key.id().fingerprint()),
            address: SocketAddr::new(*ip, self.0.port),
            link_port: self.0.link_port,
        })
    }
}

impl fmt::Display for PairingCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = postcard::to_allocvec(&self.0).map_err(|_| fmt::Error)?;
        bytes.extend(digest::<CHECKSUM_BYTES>(&[&bytes]));
        write!(f, "{PREFIX}{}", BASE32_NOPAD.encode(&bytes).to_lowercase())
    }
}

impl FromStr for PairingCode {
    type Err = BadCode;

    /// A code may have been wrapped over lines, or have changed its case, on its way here.
    fn from_str(text: &str) -> Result<Self, BadCode> {
        let text = text.split_whitespace().collect::<String>().to_lowercase();
        let body = text.strip_prefix(PREFIX).ok_or(BadCode::NotACode)?.to_uppercase();
        let bytes = BASE32_NOPAD.decode(body.as_bytes()).map_err(|_| BadCode::Damaged)?;
        match bytes.split_last_chunk::<CHECKSUM_BYTES>() {
            Some((fields, checksum)) if digest(&[fields]) == *checksum => {
                postcard::from_bytes(fields).map(Self).map_err(|_| BadCode::Damaged)
            }
            _ => Err(BadCode::Damaged),
        }
    }
}

serde_as_text!(PairingCode);

#[cfg(test)]
mod tests {
    use super::*;

    fn code() -> PairingCode {
        let addresses = vec!["192.168.1.20".parse().unwrap(), "fd7a::7".parse().unwrap()];
        PairingCode::new(StationKey([7; 32]), Nonce([9; 16]), (7321, 7421), addresses)
    }

    #[test]
    fn a_code_survives_wrapping_and_capitals() {
        let text = code().to_string();
        let (start, end) = text.split_at(60);
        assert_eq!(format!(" {}\r\n  {end}\n", start.to_uppercase()).parse(), Ok(code()));
        assert_eq!(code().contacts().count(), 2);
    }

    #[test]
    fn a_code_that_is_cut_or_mistyped_anywhere_is_refused_as_such() {
        let text = code().to_string();
        for at in PREFIX.len()..text.len() {
            assert_eq!(text[..at].parse::<PairingCode>(), Err(BadCode::Damaged));
            let other = if text[at..].starts_with('a') { 'b' } else { 'a' };
            let mistyped = format!("{}{other}{}", &text[..at], &text[at + 1..]);
            assert_eq!(mistyped.parse::<PairingCode>(), Err(BadCode::Damaged));
        }
        assert_eq!("desk".parse::<PairingCode>(), Err(BadCode::NotACode));
    }
}
