//! Changes one key of `config.json`, and keeps the rest as its owner typed it.

use jsonc_parser::{ParseOptions, cst::CstRootNode};

use super::{ConfigError, reader::decode};

/// The file with `key` set, or with None removed.
pub fn with_flag(bytes: &[u8], key: &str, value: Option<bool>) -> Result<String, ConfigError> {
    let file = CstRootNode::parse(&decode(bytes)?, &ParseOptions::default())?;
    let keys = file.object_value_or_create().ok_or(ConfigError::NotAnObject)?;
    let mut present = keys.properties();
    present.retain(|property| property.decoded_name().as_deref() == Some(key));
    match value {
        Some(value) if present.is_empty() => _ = keys.append(key, value.into()),
        Some(value) => present.iter().for_each(|property| property.set_value(value.into())),
        None => present.into_iter().for_each(|property| property.remove()),
    }
    // Some Windows programs read a file as UTF-8 only if it starts with the mark.
    let mark = encoding_rs::Encoding::for_bom(bytes).map_or("", |_| "\u{feff}");
    Ok(format!("{mark}{file}"))
}
