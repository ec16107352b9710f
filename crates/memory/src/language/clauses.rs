//! Sentences and their clauses, and which clauses change the meaning of another.

use std::{collections::BTreeMap, ops::Range};

use waystation_protocol::text::clip;

use super::pattern;

/// A range of bytes in a text.
pub type Span = Range<usize>;

/// Of a longer clause, this many characters are kept on each side of a quote.
const AROUND_CHARS: usize = 200;

/// Normalises the white space of a prompt. Words get single spaces, and blank lines are dropped. A
/// line break stays where a new sentence may start, and becomes a tab where a line may only be
/// wrapped.
pub fn tidy(typed: &str) -> String {
    let mut tidy = String::new();
    for line in typed.lines() {
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        if !tidy.is_empty() && !line.is_empty() {
            // A tab still ends a clause, because people who type in lower case start each demand on
            // a line of its own.
            let is_wrapped = line.starts_with(char::is_lowercase) || tidy.ends_with([',', '，']);
            tidy.push(if is_wrapped && !tidy.ends_with([':', '：']) { '\t' } else { '\n' });
        }
        tidy += &line;
    }
    tidy
}

/// Finds what stands between quotation marks or backticks. Each span includes its marks.
pub fn quotations(text: &str) -> Vec<Span> {
    let mut quotations: Vec<Span> = Vec::new();
    // Up to where each mark is known to have no end. Searching there again would be quadratic.
    let mut unclosed = BTreeMap::new();
    for (at, mark) in text.char_indices() {
        let is_inside = quotations.last().is_some_and(|last| at < last.end);
        if is_inside || unclosed.get(&mark).is_some_and(|until| at < *until) {
            continue;
        }
        match quotation_end(text, at, mark) {
            Some(Ok(end)) => quotations.push(at..end),
            Some(Err(searched)) => {
                unclosed.insert(mark, searched);
            }
            None => {}
        }
    }
    quotations
}

/// Returns `Ok` with the end of the quotation that `mark` opens, or `Err` with how far it searched
/// in vain. Returns `None` if `mark` opens no quotation.
fn quotation_end(text: &str, at: usize, mark: char) -> Option<Result<usize, usize>> {
    let in_word = |c: char| c.is_ascii_alphanumeric();
    let closing = match mark {
        '"' => "\"",
        '“' => "”",
        '„' => "“”",
        '«' => "»",
        '「' => "」",
        '『' => "』",
        '＂' => "＂",
        '`' => "`\n",
        '\'' | '‘' if !text[..at].ends_with(in_word) => "'’\n",
        _ => return None,
    };
    let start = at + mark.len_utf8();
    for (offset, found) in text[start..].match_indices(|c| closing.contains(c)) {
        let found_at = start + offset;
        let end = start + offset + found.len();
        let starts_word = "'’".contains(found) && text[end..].starts_with(in_word);
        let is_apostrophe = starts_word && text[..found_at].ends_with(in_word);
        if !is_apostrophe {
            return Some(if found == "\n" || starts_word { Err(found_at) } else { Ok(end) });
        }
    }
    Some(Err(text.len()))
}

/// Cuts `text` after each of `ends` that is outside all quotation marks.
fn cut(text: &str, ends: impl Iterator<Item = usize>) -> Vec<Span> {
    let mut quotations = quotations(text).into_iter().peekable();
    let mut parts = Vec::new();
    let mut start = 0;
    for end in ends.chain([text.len()]) {
        while quotations.next_if(|quoted| quoted.end <= end).is_some() {}
        let is_quoted = quotations.peek().is_some_and(|quoted| quoted.start < end);
        if end > start && !is_quoted {
            parts.push(start..end);
            start = end;
        }
    }
    parts
}

/// The sentences of a tidy text.
pub fn sentences(text: &str) -> Vec<Span> {
    let ends = pattern!(r"\b(e\.g|i\.e|etc|vs)\. |[.!?]+[ \t]|[。！？\n]+").find_iter(text);
    let ends = ends.filter(|end| !end.as_str().starts_with(char::is_alphabetic));
    cut(text, ends.map(|end| end.end()))
}

/// The clauses of one sentence. Each has the punctuation after it and the conjunction before it.
pub fn clauses(sentence: &str) -> Vec<&str> {
    let marks = pattern!(r"[,;:][ \t]|[，；：\t]|——| (-|--|–|—|…) |—");
    let conjunctions = pattern!(
        r" (and|but|then|so|because|since|also|btw|plus) |然后|顺便|另外|并且|而且|还有|因为"
    );
    let mut ends: Vec<_> = marks.find_iter(sentence).map(|mark| mark.end()).collect();
    ends.extend(conjunctions.find_iter(sentence).map(|word| word.start()));
    // In Chinese a space or an ASCII comma does the work of a comma.
    for (at, _) in sentence.match_indices([' ', ',', ';']) {
        let is_wide = |c: char| !c.is_ascii() && c.is_alphabetic();
        let after_wide = sentence[..at].ends_with(is_wide);
        let before_wide = sentence[at + 1..].starts_with(is_wide);
        let is_space = sentence[at..].starts_with(' ');
        if (after_wide && before_wide) || (!is_space && (after_wide || before_wide)) {
            ends.push(at + 1);
        }
    }
    ends.sort_unstable();
    // A conjunction after a comma starts no second clause.
    ends.dedup_by(|later, earlier| {
        *later == *earlier || sentence[*earlier..*later].trim().is_empty()
    });
    cut(sentence, ends.into_iter()).into_iter().map(|clause| &sentence[clause]).collect()
}

/// `clause` without the punctuation and the linking words around it.
fn bare(clause: &str) -> &str {
    let clause = clause.trim_matches(|c: char| !c.is_alphanumeric());
    let link = pattern!(r"^((and|but|so|then|also|please) |然后|另外|并且|而且|还有|但是?|请)+");
    &clause[link.find(clause).map_or(0, |link| link.end())..]
}

fn has_denial(clause: &str) -> bool {
    let denial = pattern!(
        r"\b(never|not|no \w|nor|dont|avoid|stop|forbid\w*|prohibit\w*|banned)|n['’]t\b|",
        r"不要|不能|不可|不许|不准|不得|别|禁止|严禁|勿|避免",
    );
    denial.is_match(clause) && !pattern!(r"never mind|n['’]t (worry|know|forget)").is_match(clause)
}

/// Whether `clause` denies something, and leaves it to a later clause to say what.
fn is_open_denial(clause: &str) -> bool {
    let open = pattern!(
        r"\b(never|not|dont|n['’]t|ever)$|n['’]t$|\b(no circumstances|no account)$|",
        r"(不要|不能|不可以|不许|不准|不得|别|禁止|严禁)$",
    );
    has_denial(clause) && (open.is_match(bare(clause)) || clause.trim_end().ends_with([':', '：']))
}

/// Whether `clause` says when, where or for how long another clause holds.
fn is_condition(clause: &str) -> bool {
    let condition = pattern!(
        r"^(e\.g\. )?(if|when|whenever|unless|before|after|while|until|once|only|except|for|in|on|at|under|during|without|even|",
        r"as long as|provided|from now on|going forward|every time|each time|ever$)\b|",
        r"^(just )?(for )?(this once|this time|today|now)( only)?$|^(就)?(这次|这一次|今天|暂时)$|",
        r"^(如果|若|要是|假如|当|除非|除了|只有|只要|一旦|在|对于|每次|从现在|无论|不管)|^(以后|今后)$|(时|时候|的话|前|后|里|中|下|除外)$",
    );
    condition.is_match(bare(clause)) && !is_aside(clause)
}

/// Whether `clause` looks like a condition, but is a task of its own, as in "for now just empty the
/// table".
fn is_aside(clause: &str) -> bool {
    let aside = pattern!(
        r"^(for now|for today|in the meantime|in addition|(after|before) that|at the moment) \w+ \w|",
        r"^on (another|a side|a different) note|一下$",
    );
    aside.is_match(bare(clause))
}

/// Whether `clause` limits or denies a demand that comes before it.
fn is_afterthought(clause: &str) -> bool {
    let limit = pattern!(
        r"^(unless|except|if|when|whenever|only|until|as long as|provided|before|after|not|or|nor|rather than|instead of|without|even|in|on|for)\b|",
        r"^(never|no way)$|(never|n['’]t|not) do (that|this|it)\b|\bis (forbidden|not allowed|wrong)$|",
        r"^(除非|除了|不过|只在|只有|只限|仅|前提|而不是|不是)|(除外|例外|不行|不可以|不允许|禁止的|不对的)$",
    );
    let exception = pattern!(
        r"^\W*(but\b.*\b(not|never|only|in|on|for|if|when)\b|but .*n['’]t|但.*(不|别|只|时))"
    );
    (limit.is_match(bare(clause)) || exception.is_match(clause)) && !is_aside(clause)
}

/// Whether `clause` has a demand or a subject of its own, so that no earlier denial applies to it.
fn stands_alone(clause: &str) -> bool {
    let opening = pattern!(
        r"^(always|never|do not|don['’]?t|i|we|you|it|the|from now on|going forward|remember|make sure|instead|just)\b|",
        r"^(以后|今后|从现在|记住|必须|一律|永远|始终|要|都|不要|别|禁止)",
    );
    opening.is_match(bare(clause)) || pattern!(r"^\W*(but|so|please|但|请)").is_match(clause)
}

/// The earlier clause whose denial certainly covers the one `at`: "Never, ever push" or
/// "Never commit keys, push to main or skip tests".
pub fn denial_over(clauses: &[&str], at: usize) -> Option<usize> {
    if stands_alone(clauses[at]) {
        return None;
    }
    let denial = (0..at).rev().find(|earlier| has_denial(clauses[*earlier]))?;
    let between = &clauses[denial + 1..at];
    if between.iter().any(|clause| stands_alone(clause)) {
        return None;
    }

    let is_list = clauses[at..].iter().any(|clause| pattern!(r"\bn?or\b|或").is_match(clause));
    let is_joined = between.is_empty() && clauses[at].starts_with(" and ");
    if is_open_denial(clauses[denial]) || is_list || is_joined { Some(denial) } else { None }
}

/// The first clause that the meaning of the one `at` depends on.
fn first_needed(clauses: &[&str], at: usize) -> usize {
    let mut first = denial_over(clauses, at).unwrap_or(at);
    // "Never commit keys, push to main" can be read both ways, so its reader gets both clauses.
    let may_be_listed = at > 0
        && has_denial(clauses[at - 1])
        && clauses[at - 1].ends_with(", ")
        && !stands_alone(clauses[at]);
    if may_be_listed {
        first = first.min(at - 1);
    }
    while let Some(condition) = condition_before(clauses, first) {
        first = condition;
    }
    first
}

/// Where the condition starts that ends just before the clause `at`. It may have several clauses, as
/// "if tests are red and lint fails" has.
fn condition_before(clauses: &[&str], at: usize) -> Option<usize> {
    let mut start = at.checked_sub(1)?;
    while start > 0 && clauses[start].starts_with(" and ") && !is_condition(clauses[start]) {
        start -= 1;
    }
    if is_condition(clauses[start]) { Some(start) } else { None }
}

/// The clauses of a tidy `text` that hold `quote`, with the denials and conditions that bear on them.
/// So "push" cannot be quoted out of "never push", and nothing else of the prompt comes along.
pub fn around(text: &str, quote: &Span) -> String {
    let sentences = sentences(text);
    let index_of = |at| sentences.partition_point(|sentence| sentence.end <= at);
    let first = index_of(quote.start);
    let last = index_of(quote.end - 1);
    let start = start_of_needed(text, &sentences[first], quote.start);
    let end = end_of_needed(text, &sentences[last..], quote.end - 1);

    let before = match text[start..quote.start].char_indices().nth_back(AROUND_CHARS) {
        Some((at, _)) => format!("…{}", &text[start + at..quote.start]),
        None => text[start..quote.start].into(),
    };
    let kept = before + &text[quote.clone()] + &clip(&text[quote.end..end], AROUND_CHARS);
    let kept = kept.replace(['\n', '\t'], " ");
    let kept = kept.trim().trim_end_matches([',', ';', ':', '，', '；', '：', '—', ' ']);
    match lead_in(text, quote.start) {
        Some((at, lead_in)) if at < start => format!("{} {kept}", clip(lead_in, AROUND_CHARS)),
        _ => kept.into(),
    }
}

/// The clauses of `sentence`, where each starts, and which of them holds the byte `at`.
fn locate<'a>(text: &'a str, sentence: &Span, at: usize) -> (Vec<&'a str>, Vec<usize>, usize) {
    let clauses = clauses(&text[sentence.clone()]);
    let mut starts = vec![sentence.start];
    for clause in &clauses {
        starts.push(starts[starts.len() - 1] + clause.len());
    }
    let index = starts.partition_point(|start| *start <= at) - 1;
    (clauses, starts, index)
}

fn start_of_needed(text: &str, sentence: &Span, at: usize) -> usize {
    let (clauses, starts, mut index) = locate(text, sentence, at);
    // A line that was only wrapped belongs to the one before it.
    while index > 0 && is_wrapped(clauses[index - 1], clauses[index]) {
        index -= 1;
    }
    starts[first_needed(&clauses, index)]
}

fn is_wrapped(line: &str, next: &str) -> bool {
    let has_no_mark =
        line.strip_suffix('\t').is_some_and(|line| line.ends_with(char::is_alphanumeric));
    has_no_mark && has_denial(line) && !stands_alone(next)
}

/// `sentences` start with the one that holds the byte `at`.
fn end_of_needed(text: &str, sentences: &[Span], at: usize) -> usize {
    let (clauses, starts, index) = locate(text, &sentences[0], at);
    let more = clauses[index + 1..].iter().take_while(|clause| is_afterthought(clause)).count();
    let end = starts[index + 1 + more];

    // The next sentence may limit the demand too, as "Unless I ask." does.
    let next = match sentences.get(1) {
        Some(next) if next.start == end => next,
        _ => return end,
    };
    let opening = self::clauses(&text[next.clone()])[0];
    let goes_on = pattern!(
        r"^\W*(except|unless|but (not|only)|not (in|on|for)|(only|just) (in|on|for|if|when|this once)\b|(never|no)\W*$)|",
        r"^\W*(除非|除了|(但是?|不过)?(只限|只在|仅限))",
    );
    if goes_on.is_match(opening) { end + opening.len() } else { end }
}

/// What introduces the list or the line that holds the byte `at`, as "Never do these:" does, and
/// where that starts.
fn lead_in(text: &str, at: usize) -> Option<(usize, &str)> {
    let line_start = text[..at].rfind('\n')?;
    let is_item = |line: &str| pattern!(r"^([-*•]|\d+[.、)）])").is_match(line);
    let mut end = line_start;
    for line in text[..line_start].rsplit('\n') {
        if line.ends_with([':', '：']) {
            let sentence = sentences(line).pop()?;
            let start = end - line.len() + start_of_needed(line, &sentence, line.len() - 1);
            let lead_in = text[start..end].trim();
            let changes_meaning = has_denial(lead_in) || is_condition(lead_in);
            return if changes_meaning { Some((start, lead_in)) } else { None };
        }
        // Items need no bullets, but then the list ends at a sentence.
        if !is_item(line) && line.ends_with(['.', '。', '!', '?']) {
            return None;
        }
        end = end.checked_sub(line.len() + 1)?;
    }
    None
}
