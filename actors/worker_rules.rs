//! Turns the user's `dispatch-rules.md` into the rules that workers are given.

use std::io;

use waystation_protocol::text::{BadText, MAX_MESSAGE_CHARS, check_escapes, check_length};
use waystation_rules::world::{RulesSource, WorkerRules};
use waystation_sqlite::disk::typed_text;

const BUILT_IN: &str = include_str!("../templates/dispatch-rules.md");

/// The built-in rules stand in for a file that is missing, blank or of no use.
pub fn parse(file: io::Result<Vec<u8>>) -> WorkerRules {
    match text_of(file) {
        Ok(Some(text)) => WorkerRules { text, source: RulesSource::File },
        Ok(None) => WorkerRules { text: BUILT_IN.into(), source: RulesSource::Missing },
        Err(problem) => {
            WorkerRules { text: BUILT_IN.into(), source: RulesSource::Unusable(problem) }
        }
    }
}

/// None if the file is missing or blank. The error says why it is of no use.
pub fn text_of(file: io::Result<Vec<u8>>) -> Result<Option<String>, String> {
    let bytes = match file {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("dispatch-rules.md cannot be read: {error}.")),
    };
    let text = typed_text(&bytes).ok_or("dispatch-rules.md is not UTF-8 text.")?;
    match check_length(&text, MAX_MESSAGE_CHARS).and_then(|()| check_escapes(&text)) {
        Ok(()) => Ok(Some(text)),
        Err(BadText::Blank) => Ok(None),
        Err(error) => Err(format!("dispatch-rules.md {error}.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_however_its_editor_saved_it() {
        let typed = "\u{feff}不要推送。\r\nAsk first.\r\n";
        let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [typed.into(), utf16] {
            let expected = WorkerRules {
                text: "不要推送。\nAsk first.\n".into(),
                source: RulesSource::File,
            };
            assert_eq!(parse(Ok(bytes)), expected);
        }
    }

    #[test]
    fn the_built_in_rules_stand_in_for_a_file_that_is_missing_blank_or_of_no_use() {
        let built_in = WorkerRules { text: BUILT_IN.into(), source: RulesSource::Missing };
        assert_eq!(parse(Err(io::ErrorKind::NotFound.into())), built_in);
        assert_eq!(parse(Ok(b" \n".into())), built_in);
        for (bytes, cause) in
            [(b"\xca\xe9".to_vec(), "not UTF-8"), (vec![b'x'; 16_001], "16001 characters")]
        {
            let rules = parse(Ok(bytes));
            assert_eq!(rules.text, BUILT_IN);
            assert!(
                matches!(rules.source, RulesSource::Unusable(problem) if problem.contains(cause))
            );
        }
    }
}
