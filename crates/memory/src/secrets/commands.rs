//! Passwords that a command takes after a short flag.

use super::{Span, is_placeholder, leading};

/// Where a program takes its password.
#[derive(Clone, Copy)]
enum Syntax {
    /// `-u user:password`
    AfterUser,
    /// `-ppassword`
    Attached,
    /// As the word after this flag.
    After(&'static str),
}

impl Syntax {
    fn of(program: &str) -> Option<Self> {
        match program.trim_start_matches('`') {
            "curl" => Some(Self::AfterUser),
            "mysql" | "mysqldump" | "mariadb" => Some(Self::Attached),
            "sshpass" | "login" | "mongosh" => Some(Self::After("-p")),
            "redis-cli" => Some(Self::After("-a")),
            _ => None,
        }
    }

    /// The end of `word` that is the password.
    fn password<'a>(self, last_word: &str, word: &'a str) -> Option<&'a str> {
        // A mapping of ports or ids, such as `8080:80`, is not a password.
        let is_mapping =
            |text: &str| text.contains(':') && text.chars().all(|c| c.is_ascii_digit() || c == ':');
        match self {
            Self::AfterUser if ["-u", "--user"].contains(&last_word) && !is_mapping(word) => {
                word.split_once(':').map(|(_, password)| password)
            }
            Self::AfterUser => None,
            Self::Attached => match word.strip_prefix("-p") {
                Some(value) if !is_mapping(value) => Some(value),
                _ => None,
            },
            Self::After(flag) if last_word == flag && !is_mapping(word) => Some(word),
            Self::After(_) => None,
        }
    }
}

pub(super) fn find(text: &str, spans: &mut Vec<Span>) {
    let mut syntax: Option<Syntax> = None;

    // Counts the plain words since the program's name. A second one shows that the name was part of
    // a sentence, and not of a command.
    let mut plain_words = 0;
    let mut last_word = "";
    let mut start = 0;
    for piece in text.split_inclusive(char::is_whitespace) {
        let word = leading(piece, |c| c.is_ascii_graphic());
        let password = syntax.and_then(|syntax| syntax.password(last_word, word));
        if let Some(password) = password {
            let value = password.trim_start_matches(['\'', '"']);
            let from = start + word.len() - value.len();
            let value = value.trim_end_matches(['\'', '"', '`', ',', '.']);
            if !is_placeholder(value) {
                spans.push(from..from + value.len());
            }
        }

        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphabetic());
        if is_plain && !last_word.starts_with('-') {
            plain_words += 1;
        }
        if password.is_none()
            && let Some(next) = Syntax::of(word)
        {
            syntax = Some(next);
            plain_words = 0;
        }
        if !word.is_empty() {
            last_word = word;
        }

        let ends_line = piece.ends_with('\n') && last_word != "\\";
        let ends_command = ends_line || ["&&", "|", ";"].contains(&word);
        if password.is_some() || plain_words > 1 || ends_command {
            syntax = None;
        }
        start += piece.len();
    }
}
