//! Pairing codes, as text and as the bytes behind their checksum.

use std::net::{Ipv4Addr, Ipv6Addr};

use data_encoding::BASE32_NOPAD;
use waystation_protocol::{
    ids::{Nonce, StationKey, digest},
    pairing::{CHECKSUM_BYTES, MAX_ADDRESSES, PREFIX, PairingCode},
};

pub fn seeds() -> Vec<Vec<u8>> {
    let addresses = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let code = PairingCode::new(StationKey([7; 32]), Nonce([9; 16]), (7321, 7421), addresses);
    let text = code.to_string();
    let body = text[PREFIX.len()..].to_uppercase();
    let mut fields = BASE32_NOPAD.decode(body.as_bytes()).expect("a code is in base 32");
    fields.truncate(fields.len() - CHECKSUM_BYTES);
    vec![text.into_bytes(), fields]
}

/// Accepts a code, or the fields of one. The fields get their checksum here, because the fuzzer could
/// not find it.
pub fn run(input: &[u8]) -> bool {
    let mut bytes = input.to_vec();
    bytes.extend(digest::<CHECKSUM_BYTES>(&[input]));
    let has_fields = is_code(&format!("{PREFIX}{}", BASE32_NOPAD.encode(&bytes)));
    let is_text = is_code(&String::from_utf8_lossy(input));
    has_fields || is_text
}

fn is_code(text: &str) -> bool {
    let Ok(code) = text.parse::<PairingCode>() else { return false };
    assert!(code.contacts().count() <= MAX_ADDRESSES);
    assert!(code.contacts().all(|contact| contact.key == code.key()));

    let written = code.to_string();
    assert!(written.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let (start, end) = written.split_at(text.len() % written.len());
    let wrapped = format!(" {}\r\n {end}\n", start.to_uppercase());
    assert_eq!(wrapped.parse::<PairingCode>(), Ok(code));
    true
}
