//! Shell commands, and the texts that name them.

use super::{pattern, terms::Terms};

/// The rest of a longer line is ignored.
const MAX_COMMANDS: usize = 16;
/// These run the command that follows them.
const WRAPPERS: [&str; 6] = ["sudo", "env", "time", "nohup", "exec", "$"];
const READERS: [&str; 17] = [
    "cat", "cd", "echo", "fd", "find", "grep", "head", "less", "ls", "pwd", "rg", "sort", "stat",
    "tail", "tree", "wc", "which",
];
const GIT_READERS: [&str; 6] = ["blame", "diff", "grep", "log", "show", "status"];

/// A program and its arguments.
pub(crate) struct Command {
    words: Vec<String>,
    writes_file: bool,
}

fn is_script(word: &str) -> bool {
    word.contains('/') || word.ends_with(".sh")
}

impl Command {
    /// The commands of a line, as far as that can be told without a shell.
    pub fn all_in(line: &str) -> impl Iterator<Item = Self> {
        let mut quote = None;
        let mut last = ' ';
        let is_separator = |c: char| {
            let before = std::mem::replace(&mut last, c);
            match (quote, c) {
                (Some(open), _) if c == open && before != '\\' => quote = None,
                (None, '"' | '\'') if before != '\\' => quote = Some(c),
                // The one in `2>&1` starts no command.
                (None, '&') => return before != '>',
                (None, '\n' | ';' | '|' | '(' | ')') => return before != '\\',
                _ => {}
            }
            false
        };
        let commands: Vec<_> =
            line.split(is_separator).filter_map(Self::parse).take(MAX_COMMANDS).collect();
        commands.into_iter()
    }

    fn parse(text: &str) -> Option<Self> {
        let all = text.split_whitespace().filter(|word| *word != "\\");
        let all = all.skip_while(|word| WRAPPERS.contains(word) || word.contains('='));
        let is_redirection =
            |word: &str| word.trim_start_matches(['1', '2']).starts_with(['>', '<']);
        let words = all.clone().take_while(|word| !is_redirection(word));
        let words: Vec<_> = words.map(|word| word.trim_matches(['"', '\'']).into()).collect();
        let writes_file =
            all.into_iter().any(|word| word.starts_with('>') && !word.contains("/dev/null"));
        (!words.is_empty()).then_some(Self { words, writes_file })
    }

    pub fn only_reads(&self) -> bool {
        let is_reader = match &self.words[..] {
            [git, action, ..] if git == "git" => GIT_READERS.contains(&action.as_str()),
            words => READERS.contains(&words[0].as_str()),
        };
        is_reader && !self.writes_file
    }

    /// A text that names it has all of the first terms, and one of the second unless there are none.
    pub fn terms(&self) -> (Vec<String>, Vec<String>) {
        let arguments = if is_script(&self.words[0]) { &[] } else { &self.words[1..] };
        (Terms::of(&self.words[0]).all, Terms::of(&arguments.join(" ")).all)
    }

    /// Whether it is `named` with perhaps more arguments. A program alone names no command, but a script does.
    fn extends(&self, Self { words: named, .. }: &Self) -> bool {
        let is_same_program =
            self.words[0].trim_start_matches("./") == named[0].trim_start_matches("./");
        is_same_program
            && (named.len() > 1 || is_script(&named[0]))
            && named[1..].iter().all(|argument| self.words[1..].contains(argument))
    }

    /// Whether `text` has it in backticks, or has its whole wording in a sentence.
    pub fn is_named_in(&self, text: &str) -> bool {
        // What follows these is the way that works.
        let remedy = pattern!(
            r"[;,.:] (so |but |just )?(use|try|prefer|switch to) |`[^`]*` (works|instead)|改用|改成|换成|应使用|应该用|请用"
        );
        let failure = remedy
            .find(text)
            .filter(|found| found.start() > 0)
            .map_or(text, |found| &text[..found.start()]);
        failure.split('`').enumerate().any(|(at, part)| {
            let is_code = at % 2 == 1;
            if is_code {
                // In `cd web && npm ci | tail`, it is neither `cd` nor `tail` that has failed.
                let only_reads = Self::all_in(part).all(|named| named.only_reads());
                Self::all_in(part)
                    .any(|named| (only_reads || !named.only_reads()) && self.extends(&named))
            } else {
                self.is_spelt_out_in(part)
            }
        })
    }

    fn is_spelt_out_in(&self, prose: &str) -> bool {
        let words = prose.split(|c: char| c.is_whitespace() || !c.is_ascii());
        let words =
            words.map(|word| word.trim_end_matches([',', '.', ':', ';']).trim_matches(['"', '\'']));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let own: Vec<_> = self.words.iter().map(String::as_str).collect();
        let names_one = own.len() > 1 || own.first().is_some_and(|word| is_script(word));
        // An option that follows makes it another command.
        let ends_at = |end: usize| words.get(end).is_none_or(|next| !next.starts_with('-'));
        names_one
            && (0..words.len()).any(|at| words[at..].starts_with(&own) && ends_at(at + own.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_names_a_command_but_not_every_use_of_its_program() {
        let stripe = "`pnpm add stripe@17` breaks the types";
        for (text, line, is_named) in [
            (stripe, "pnpm add stripe@17", true),
            (stripe, "cd web && CI=1 sudo pnpm add -D 'stripe@17' 2>&1 | tail", true),
            (stripe, "pnpm add stripe@16", false),
            (stripe, "pnpm add", false),
            (stripe, "echo pnpm add stripe@17", false),
            ("`cd web && npm ci` hangs", "cd web && ls", false),
            ("`cd web && npm ci` hangs", "npm ci", true),
            ("`make release 2>&1 | tail -5` fails", "make release", true),
            ("`make release 2>&1 | tail -5` fails", "git log | tail -5", false),
            ("`npm install` fails; use `pnpm install`", "pnpm install", false),
            ("`npm install` fails; use `pnpm install`", "npm install", true),
            ("`pnpm` hangs behind the proxy", "pnpm install", false),
            ("`scripts/seed.sh` wipes the users", "./scripts/seed.sh --all", true),
            ("Running npm ci, as the README says, fails", "npm ci > log", true),
            ("执行npm ci会失败", "npm ci", true),
            ("cargo test --all-features does not compile", "cargo test --all-features", true),
            ("cargo test --all-features does not compile", "cargo test", false),
        ] {
            assert_eq!(
                Command::all_in(line).any(|it| it.is_named_in(text)),
                is_named,
                "{text}: {line}"
            );
        }
    }
}
