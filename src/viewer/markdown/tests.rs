use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use super::*;

/// What a person reads.
fn read(text: &str) -> String {
    let page = render(text).0;
    let tags = regex_lite::Regex::new("<[^>]*>").unwrap();
    let shown = tags.replace_all(&page, "");
    shown.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

/// Words of which Markdown would swallow a part.
const WORDS: &[&str] = &[
    "[error]: timeout",
    "[1]: https://a.example \"title\"",
    "__init__.py",
    "_private_",
    "src/*/mod.rs",
    "**/*.rs",
    "**/target/**",
    "src/**/a/**/b",
    "*cache*",
    "*.test.*",
    "2*3*4",
    "2**8+2**4",
    "(a)**(b)**(c)",
    "f(*args, **kwargs)",
    r"C:\Users\me\.config\_x",
    r"\\server\share\",
    r"^\[\d+\]\.\*$",
    "~/a~",
    "a~~b~~c",
    "&amp; &copy; &#65;",
    "handlers[0](event)",
    "vec![a](b)",
    "[](https://a.example)",
    "Vec<std::string>",
    "<ann@a.example>",
    ">=5",
    ">>>",
    "+",
    "a||b",
];

#[test]
fn no_word_loses_a_character() {
    for word in WORDS {
        for (before, after) in [
            ("", ""),
            ("see ", " there\nnext"),
            ("- ", ""),
            ("> ", ""),
            ("`", "`"),
            ("```\n", "\n```"),
        ] {
            let text = format!("{before}{word}{after}");
            assert!(read(&text).contains(word), "{text:?} reads {:?}", read(&text));
            assert!(!render(&text).0.contains("class=\"raw\""), "{text:?} is not rendered");
        }
    }
}

#[test]
fn layout_is_rendered() {
    for (text, part) in [
        ("**bold**.", "<strong>bold</strong>."),
        ("- **Note:** this", "<li><strong>Note:</strong> this"),
        ("这是**重点**内容", "<strong>重点</strong>"),
        ("**`__init__.py`**", "<strong><code>__init__.py</code></strong>"),
        ("it is *done*", "*<em>done</em>*"),
        ("~~old~~", "<del>old</del>"),
        ("# Title", "<h4>Title</h4>"),
        ("> said", "<blockquote>"),
        ("1. a\n5. b\n   1) c", "<li value=\"5\">b"),
        ("|a|\n|-:|\n|1|", "<td>1</td>"),
        ("|a|\n|-|\n|1\\|2|", "<td>1\\|2</td>"),
        ("```rust\nfn f() {}\n```", "hl-function"),
        ("```src/a_b.rs\nx\n```", "<p class=\"info\">src/a_b.rs</p>"),
        ("[x](https://a.example/a_b?c&d)", "href=\"https://a.example/a_b?c&amp;d\""),
        ("![y](https://b.example/i.png)", ">y</a>"),
        ("[z](/memory)", "<p>[z](/memory)</p>"),
        ("[https://a.example](https://b.example)", "<p>[https://a.example](https://b.example)</p>"),
    ] {
        assert!(render(text).0.contains(part), "{text:?}: {}", render(text).0);
    }
}

#[test]
fn a_text_that_cannot_be_rendered_whole_stays_text() {
    let vast = format!("{}\n{}\n{}", "|a".repeat(2_000), "|-".repeat(2_000), "b\n".repeat(4_000));
    for text in [&vast, "|a|\n|-|\n|1|extra|", "007. licence", "a_\u{fdd0}"] {
        assert_eq!(render(text).0, format!("<p class=\"raw\">{text}</p>"));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn words_stay_whole_in_any_company(
        words in prop::collection::vec((select(WORDS), select(&[" ", "\n", "\n\n", "\n- ", "\n> ", "\n# "][..])), 1..6),
    ) {
        let text: String = words.iter().flat_map(|(word, gap)| [*word, *gap]).collect();
        let shown = read(&text);
        for (word, _) in words {
            prop_assert!(shown.contains(word), "{:?} reads {:?}", text, shown);
        }
    }

    #[test]
    fn no_text_makes_a_tag_or_an_attribute_of_its_own(parts in prop::collection::vec(select(&[
        "<script>", "</code>", "<img src=x onerror=1>", "<!--", "\"", "'", " ", "\n", "\n\n", "```", "```html\n", "`", "[a](", "![a](", ")",
        "javascript:1", "https://a.example/", "&#106;avascript:", "<", ">", "|a|\n|:-|\n", "# ", "{#id}", "[a]: ", "[a]", "a@b.example",
        "*", "**", "~~", "\\", "\t", "1. ", "- ", "字",
    ][..]), 0..24)) {
        let allowed = regex_lite::Regex::new(concat!(
            r#"</?(p|a|h[456]|br /|hr /|em|strong|del|code|pre|span|blockquote|[ou]l|li|table|thead|tbody|t[rhd])>|<p class="(raw|info)">|"#,
            r#"<pre tabindex="0">|<span class="[^"<>]*">|<a href="(https?|mailto):[^"<>]*" title="[^"<>]*" rel="noreferrer" target="_blank">|"#,
            r#"<li value="\d+">|<ol start="\d+">"#,
        )).unwrap();
        let page = render(&parts.concat()).0;
        prop_assert!(!allowed.replace_all(&page, "").contains('<'), "{}", page);
    }
}
