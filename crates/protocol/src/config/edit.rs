//! Changes one key of `config.json`, and keeps the rest as its owner typed it.

use jsonc_parser::{ParseOptions, cst::CstRootNode};

use super::{ConfigError, reader::decode};

/// Returns the file's text with `key` set to `value`. `None` removes the key.
pub fn with_flag(bytes: &[u8], key: &str, value: Option<bool>) -> Result<String, ConfigError> {
    let file = CstRootNode::parse(&decode(bytes)?, &ParseOptions::default())?;
    let keys = file.object_value_or_create().ok_or(ConfigError::NotAnObject)?;
    let mut present = keys.properties();
    present.retain(|property| property.decoded_name().as_deref() == Some(key));

    match value {
        Some(value) if present.is_empty() => {
            keys.append(key, value.into());
        }
        Some(value) => {
            for property in present {
                property.set_value(value.into());
            }
        }
        None => {
            for property in present {
                property.remove();
            }
        }
    }

    // A byte order mark is kept, because some Windows programs read UTF-8 only after one.
    let mark = if encoding_rs::Encoding::for_bom(bytes).is_some() { "\u{feff}" } else { "" };
    Ok(format!("{mark}{file}"))
}
