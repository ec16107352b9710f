//! What a demand is about, and whether it is for or against that.
//!
//! This compares words and knows no synonyms. Where it is unsure it says no, which costs the user a
//! confirmation and never a rule.

use icu_segmenter::WordSegmenter;

use super::{
    clauses::{clauses, denial_over, sentences, tidy},
    demands::{is_for_once, is_standing},
    pattern,
    terms::{Chunk, chunks, is_stop_word, stem},
};

/// Words that any demand or reply may have, so that they show nothing of its subject.
const FILLERS: &str = "\
    always must now forward future remember make sure use uses used using prefer keep rule rules user \
    want wants need needs every only ok okay yes yeah yep fine thanks thank go going ahead continue \
    proceed let anymore longer instead rather allowed permitted masked \
    以后 今后 现在 必须 一律 永远 始终 记住 总是 所有 使用 用 规则 那条 这条 用户 允许 继续 好 好的 行 谢谢 再 改 改用";
/// Each line lists things of which a project uses only one.
const ALTERNATIVES: [&str; 14] = [
    "npm pnpm yarn bun",
    "pip poetry uv pipenv conda",
    "tabs spaces 制表符 空格",
    "jest vitest mocha",
    "pytest unittest",
    "maven gradle",
    "rebase merge squash",
    "english chinese japanese german french spanish 英文 中文 英语 日语",
    "javascript typescript",
    "prettier biome",
    "webpack vite",
    "mysql postgres postgresql sqlite",
    "docker podman",
    "camelcase snakecase",
];
/// The start of a word counts as a form of that word only from this length on.
const MIN_PREFIX_BYTES: usize = 4;

#[derive(Clone, Debug, PartialEq)]
struct Subject {
    term: String,
    is_denied: bool,
}

impl Subject {
    /// Whether the two are forms of one word. A dictionary splits Chinese differently in each context.
    fn is_like(&self, other: &Self) -> bool {
        let one = &self.term;
        let other = &other.term;
        let (short, long) = if one.len() < other.len() { (one, other) } else { (other, one) };
        if !short.is_ascii() {
            return long.contains(short);
        }
        short == long || (short.len() >= MIN_PREFIX_BYTES && long.starts_with(short))
    }

    fn is_number(&self) -> bool {
        self.term.bytes().all(|c| c.is_ascii_digit())
    }

    /// Which line of `ALTERNATIVES` has it.
    fn choice(&self) -> Option<usize> {
        ALTERNATIVES.iter().position(|line| line.split(' ').any(|word| stem(word) == self.term))
    }
}

/// A text, as the things that it speaks of.
pub struct Stance {
    text: String,
    subjects: Vec<Subject>,
}

/// The words of `clause`, with "not" for each Chinese denial.
fn words(clause: &str) -> Vec<String> {
    let clause = pattern!(
        r"(n['’]?t|not|never) forget|(别|不要)忘[了记]?|\bno( no)+\b|\bno (always|please)\b"
    )
    .replace_all(clause, " ");
    let denial = pattern!(
        r"\b(instead of|rather than|dont|cannot)\b|而不是|不要|不能|不可以?|不许|不准|不得|不必|无需|禁止|严禁|避免|停止|请勿|别再?|不再?"
    );
    let mut words = Vec::new();
    for chunk in chunks(&denial.replace_all(&clause, " not ")) {
        match chunk {
            Chunk::Words(parts) => words.extend(parts),
            Chunk::Run(run) => {
                let segmenter = WordSegmenter::new_dictionary(Default::default());
                let bounds: Vec<_> = segmenter.segment_str(&run).collect();
                words.extend(bounds.windows(2).map(|bounds| run[bounds[0]..bounds[1]].into()));
            }
        }
    }
    words
}

fn is_filler(word: &str) -> bool {
    let is_listed =
        |word: &str| is_stop_word(word) || FILLERS.split(' ').any(|filler| filler == word);
    let is_made_of_them = !word.is_ascii() && word.chars().all(|c| is_listed(&c.to_string()));
    is_listed(word) || is_made_of_them
}

fn deny_all(subjects: &mut [Subject]) {
    for subject in subjects {
        subject.is_denied = true;
    }
}

fn subjects_of(clause: &str, mut is_denied: bool) -> Vec<Subject> {
    let mut subjects: Vec<Subject> = Vec::new();
    for word in words(clause) {
        match word.as_str() {
            "not" | "no" | "never" | "nor" | "avoid" | "stop" => is_denied = true,
            "without" => is_denied = !is_denied,
            "unless" | "until" | "except" => is_denied = false,
            "forbidden" | "prohibited" | "banned" => deny_all(&mut subjects),
            "allowed" | "permitted" if is_denied => deny_all(&mut subjects),
            word if is_filler(word) => {}
            word => subjects.push(Subject { term: stem(word), is_denied }),
        }
    }
    subjects
}

impl Stance {
    pub fn of(text: &str) -> Self {
        let text = tidy(text);
        let mut subjects = Vec::new();
        for sentence in sentences(&text) {
            let clauses = clauses(&text[sentence]);
            for (at, clause) in clauses.iter().enumerate() {
                for subject in subjects_of(clause, denial_over(&clauses, at).is_some()) {
                    if !subjects.contains(&subject) {
                        subjects.push(subject);
                    }
                }
            }
        }
        Self { text, subjects }
    }

    fn mentions(&self, subject: &Subject) -> bool {
        self.subjects.iter().any(|own| own.is_like(subject))
    }

    /// Its subjects that `other` has too.
    fn shared_with(&self, other: &Self) -> Vec<&Subject> {
        self.subjects.iter().filter(|subject| other.mentions(subject)).collect()
    }

    /// Whether `other` has more than half of its subjects.
    fn is_covered_by(&self, other: &Self) -> bool {
        self.shared_with(other).len() * 2 > self.subjects.len()
    }

    /// Whether one denies most of what they both speak of, and the other does not.
    pub(crate) fn opposes(&self, other: &Self) -> bool {
        let agrees = |own: &&&Subject| {
            other
                .subjects
                .iter()
                .any(|theirs| theirs.is_like(own) && theirs.is_denied == own.is_denied)
        };
        let shared = self.shared_with(other);
        shared.iter().filter(agrees).count() * 2 < shared.len()
    }

    fn permits(&self) -> bool {
        let permission = pattern!(
            r"\b(may|(you|we) can|allowed|permitted|free to|(fine|ok|okay) (to|now|again|with)|is (fine|ok|okay))\b|可以|允许"
        );
        permission.is_match(&self.text) && self.subjects.iter().any(|subject| !subject.is_denied)
    }

    fn waives(&self) -> bool {
        let waiver = pattern!(r"\b(without|skip\w*|ignor\w*|bypass\w*|disabl\w*)\b|跳过|忽略|绕过");
        let forbids = self.subjects.first().is_some_and(|subject| subject.is_denied);
        !forbids && (self.permits() || waiver.is_match(&self.text))
    }

    /// Whether these words of the user are a demand, and not only a task.
    pub(crate) fn is_demand(&self) -> bool {
        let forbids = self.subjects.first().is_some_and(|subject| subject.is_denied);
        is_standing(&self.text) || self.chooses() || (forbids && !self.speaks_of_user())
    }

    fn speaks_of_user(&self) -> bool {
        pattern!(r"^\W*(i|it|this|that)\b|^(我|这|那)").is_match(&self.text)
    }

    /// Whether the two have a subject in common.
    pub(crate) fn is_about(&self, other: &Self) -> bool {
        !self.shared_with(other).is_empty()
    }

    /// Whether one of its clauses has nothing of `typed`.
    fn adds_a_clause_to(&self, typed: &Self) -> bool {
        let sentences = sentences(&self.text).into_iter();
        let mut parts = sentences.flat_map(|sentence| clauses(&self.text[sentence])).map(Self::of);
        parts.any(|part| !part.subjects.is_empty() && !part.is_about(typed))
    }

    /// Whether the user's words `typed` say what this rule says.
    pub(crate) fn follows_from(&self, typed: &Self) -> bool {
        let shared = self.shared_with(typed).len();
        let denies = typed.subjects.iter().any(|subject| subject.is_denied);
        let loosens = self.waives() && !typed.waives() && !denies;
        let differs = self.opposes(typed) || self.chooses_otherwise(typed);
        if shared == 0 || loosens || differs || self.adds_a_clause_to(typed) {
            return false;
        }

        if !typed.is_demand() {
            return shared * 3 >= self.subjects.len() * 2;
        }
        // A rule may spell out a terse demand, as with "use pnpm". It may not grow out of a task.
        let spells_out = typed.is_covered_by(self) && shared * 6 >= self.subjects.len();
        shared * 2 >= self.subjects.len() || spells_out
    }

    /// Whether `other` has all of its subjects.
    pub fn is_within(&self, other: &Self) -> bool {
        self.shared_with(other).len() == self.subjects.len()
    }

    /// Whether `typed` speaks only of this rule, apart from the words that end one. "You can use npm in
    /// the docs folder" and "delete the firewall rule" speak of more.
    fn is_all_of(&self, typed: &Self) -> bool {
        let ending = pattern!(
            r"\b(restriction|requirement|ban|what i said|forget|drop|remove|delete|retract|cancel|scrap|lift|withdraw|revoke|",
            r"obsolete|never mind|appl(y|ies)|holds?|old|earlier|previous|again|free|feel|stop|please|actually|bother)\b|",
            r"规则|那条|这条|限制|要求|不要了|不用了|取消|删[掉除]?|去掉|作废|撤[销回]?|忘[掉了记]?|可以|之前|刚才|关于|需要|[把吧了]",
        );
        Self::of(&ending.replace_all(&typed.text, " ")).is_within(self)
    }

    /// Whether it only wants the user to be asked first. A permission then follows it, and does not end it.
    fn wants_consent(&self) -> bool {
        let consent =
            pattern!(r"\b(ask\w*|approv\w*|permission|confirm\w*|unless i)\b|问|同意|确认|批准");
        consent.is_match(&self.text)
    }

    /// Whether the user's words `typed` end this rule. To name its subject, or to allow one exception,
    /// is not enough.
    pub(crate) fn is_ended_by(&self, typed: &Self) -> bool {
        let names_a_rule = pattern!(
            r"\b(rules?|restriction|requirement|ban|what i said)\b|规则|那条|这条|限制|要求"
        );
        let removes = pattern!(
            r"\b(forget|drop|remove|delete|retract|cancel|scrap|lift|withdraw|revoke|obsolete|no longer|any ?more|never mind)\b|",
            r"不要了|不用了|取消|删|去掉|作废|撤|忘",
        );
        let keeps =
            pattern!(r"(n['’]t|not|never) (forget|drop|remove|delete)|别忘|不要忘|(别|不要)删");
        let lasts = pattern!(
            r"\b(no longer|any ?more|no need|stop|n['’]t (need|have) to)\b|n['’]t need|不再|不用|不必|无需|了\W*$"
        );
        let is_changed = pattern!(r"\b(again|now)\b|现在");

        let text = &typed.text;
        if is_for_once(text)
            || keeps.is_match(text)
            || !self.is_about(typed)
            || !self.is_all_of(typed)
        {
            return false;
        }

        let is_dismissed = pattern!(r"\b(forget|never mind) about\b|不要了|不用了").is_match(text);
        let is_lasting = lasts.is_match(text)
            || is_standing(text)
            || (typed.permits() && is_changed.is_match(text));
        let gives_consent = self.wants_consent() && !typed.wants_consent();
        let is_reversed = self.opposes(typed) && is_lasting && !gives_consent;
        let removes_a_rule = names_a_rule.is_match(text) && removes.is_match(text);
        removes_a_rule || (self.is_covered_by(typed) && (is_reversed || is_dismissed))
    }

    /// Whether a rule in the user's words `typed` may take this one's place.
    pub(crate) fn is_replaced_by(&self, typed: &Self) -> bool {
        let is_restated = self.is_covered_by(typed) && is_standing(&typed.text);
        let is_chosen = typed.is_demand() && self.chooses_otherwise(typed);
        is_restated || is_chosen || self.has_another_number(typed) || self.is_ended_by(typed)
    }

    /// Whether `typed` gives another number for the same thing.
    fn has_another_number(&self, typed: &Self) -> bool {
        let has_own = |one: &Self, other| one.asks_beyond(other).iter().any(|own| own.is_number());
        has_own(self, typed) && has_own(typed, self) && self.shared_with(typed).len() > 1
    }

    /// Whether both rules cannot be kept.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        let has_one_subject = self.is_covered_by(other) || other.is_covered_by(self);
        (has_one_subject && self.opposes(other)) || self.chooses_otherwise(other)
    }

    fn chooses(&self) -> bool {
        pattern!(r"\b(use|prefer|stick (to|with)|switch to)\b|用").is_match(&self.text)
    }

    /// What it asks for, and `other` does not.
    fn asks_beyond(&self, other: &Self) -> Vec<&Subject> {
        let is_asked_there = |own: &Subject| {
            other.subjects.iter().any(|theirs| theirs.is_like(own) && !theirs.is_denied)
        };
        self.subjects.iter().filter(|own| !own.is_denied && !is_asked_there(own)).collect()
    }

    /// Whether they ask for different things in one place: "use pnpm" and "use bun", or two limits.
    fn chooses_otherwise(&self, other: &Self) -> bool {
        let ours = self.asks_beyond(other);
        let theirs = other.asks_beyond(self);
        let is_rival = |own: &&Subject| {
            own.choice()
                .is_some_and(|line| theirs.iter().any(|theirs| theirs.choice() == Some(line)))
        };
        if ours.iter().any(is_rival) {
            return true;
        }
        let ([ours], [theirs]) = (&ours[..], &theirs[..]) else { return false };

        let is_first =
            |stance: &Self, subject: &Subject| stance.chooses() && stance.subjects[0] == *subject;
        let fill_one_place = (ours.is_number() && theirs.is_number())
            || (is_first(self, ours) && is_first(other, theirs));
        fill_one_place && self.is_about(other)
    }
}

#[cfg(test)]
mod tests;
