//! Reads the variables in a launcher's `envFile`.

use std::path::Path;

use anyhow::Context;
use waystation_sqlite::disk::{read_limited, typed_text};

/// No error quotes a line, which may hold a secret.
pub fn read(path: &Path) -> anyhow::Result<Vec<(String, String)>> {
    let bytes =
        read_limited(path).with_context(|| format!("envFile {} cannot be read", path.display()))?;
    let text = typed_text(&bytes).with_context(|| {
        format!("envFile {} is not UTF-8 text; save it as UTF-8", path.display())
    })?;

    let mut variables = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let problem = || format!("line {number} of envFile {} is not NAME=value", path.display());
        variables.push(variable(line).with_context(problem)?);
    }
    Ok(variables)
}

/// Nothing in a value is expanded or unescaped: a key with a `$` in it must stay that key.
fn variable(line: &str) -> Option<(String, String)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let name = name.trim();
    let value = value.trim();
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].rsplit_once(quote)?.0,
        _ => value.split(" #").next()?.trim_end(),
    };
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name {
        return None;
    }
    Some((name.into(), value.into()))
}
