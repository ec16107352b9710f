//! Every secret here is made up, and is put together at run time.

use proptest::{prelude::*, sample::select};

use super::{MASK, masked};
use crate::seeded;

fn made_up(length: usize) -> String {
    "Zq7xKw2R".chars().cycle().take(length).collect()
}

#[test]
fn a_value_is_masked_wherever_people_put_one() {
    let token = made_up(32);
    let password = ["Tr0ub", "4dor&3"].concat();
    let hex = "9f3a".repeat(10);
    for (template, secret) in [
        ("export OPENAI_API_KEY=@ && make", &token),
        ("GITHUB_TOKEN=@", &hex),
        (r#"{"client_secret": "@", "id": 7}"#, &token),
        ("curl -H 'Authorization: Bearer @' localhost", &token),
        ("the key is @, keep it safe", &token),
        ("https://example.com/hook?access_token=@&page=2", &token),
        ("密钥是@，别提交", &token),
        ("数据库密码是@，然后清空订单表", &password),
        ("密码 @", &password),
        ("The password for the staging box is @.", &password),
        ("login with password @ please", &password),
        ("PGPASSWORD=@ psql", &"swordfish".into()),
        ("Server=db;Pwd=@;Database=shop", &password),
        ("deploy --password @ now", &"swordfish".into()),
        ("curl -u bot:@ localhost", &password),
        ("mysql -uroot -p@ shop", &password),
        ("mysql -u root \\\n  shop -p@", &password),
        ("docker login -u me -p @ registry", &password),
        ("sshpass -p @ ssh -p 2222 box", &password),
        ("redis-cli -h cache -a @ ping", &password),
        ("os.environ['API_KEY'] = '@'", &token),
        (r#"headers["Authorization"] = "@""#, &token),
        ("Cookie: sessionid=@; theme=dark", &hex),
        ("API_KEY_PROD=@", &token),
        ("DB_PASSWORD_2=@", &password),
        ("password:\n@\nand log in", &password),
        ("my pw is @", &password),
        ("<password>@</password>", &password),
        ("I set the password to @", &password),
        ("密码改成了 @", &password),
        ("POSTGRES_PASSWORD: @\nPOSTGRES_DB: shop", &"swordfish".into()),
        ("SMTP_PASSWORD=@ make", &["abcd", "efgh", "ijkl", "mnop"].join(" ")),
        (r#"{"run": "DB_PASSWORD=\"@\" make"}"#, &password),
        ("DB_PASSWORD=@", &"[a9Xk2!zz".into()),
        ("DB_PASSWORD=@", &"hunter(9x".into()),
        ("DB_PASSWORD=@", &"Summer.time".into()),
    ] {
        assert_eq!(masked(template.replace('@', secret)), template.replace('@', MASK));
    }
}

#[test]
fn only_the_password_of_a_url_is_masked() {
    for password in ["abc", "p@ss:w0rd", "with/slash", "123456", "$ecret!"] {
        for template in
            ["postgres://app:#@db:5432/shop", "见redis://:#@cache，然后", "smtp://a.b:#@mx/"]
        {
            assert_eq!(masked(template.replace('#', password)), template.replace('#', MASK));
        }
    }
    assert_eq!(masked(format!("https://{}@logs/7", made_up(32))), format!("https://{MASK}@logs/7"));
}

#[test]
fn a_private_key_is_masked_on_many_lines_on_one_and_when_it_is_cut() {
    let line = |end: &str| format!("-----{end} OPENSSH {} KEY-----", "PRIVATE");
    let begin = line("BEGIN");
    let end = line("END");
    let body = made_up(64);
    for key in [
        format!("{begin}\n{body}\n{body}\nQQ==\n{end}"),
        format!("{begin}\\n{body}\\n{end}"),
        format!("{begin} {body} {body}"),
        format!("{body}\nQQ\n{end}"),
    ] {
        let text = masked(format!("Use this: {key} and go on"));
        assert_eq!(text.replace(' ', ""), format!("Usethis:{MASK}andgoon"), "{key}");
    }
    let sentence = format!("It starts with {begin} and ends with {end}");
    assert_eq!(masked(&sentence), sentence);
}

#[test]
fn hashes_variables_names_and_talk_about_secrets_stay() {
    let hash = "9f3a".repeat(10);
    for text in [
        "Reverted in @, see the cache key @",
        "The key is @",
        "GITHUB_TOKEN=$GITHUB_TOKEN make release, or API_KEY=${API_KEY} or PASSWORD=%DB_PASS%",
        "postgres://app:$DB_PASSWORD@db/shop and https://bot:${{ secrets.TOKEN }}@example.com",
        "http://localhost:8080/users/@me and ssh://git@example.com:22/team/app",
        "The password is hashed with argon2id, and the password: sha256 is wrong",
        "The password field is required. What is the password?",
        "token = process.env.NPM_TOKEN; password = getPassword(); secret: config/secret.yml",
        "npm_config_cache_directory, hf_hub_download_timeout and sk-learn-pipeline-tutorial-notes",
        "The primary key is 0b2e5c1a-7d44-4c1e-9a55-3f6f0c2d8e11, key: UserAccountSettings2Panel",
        "Keys start with sk-ant- or ghp_, as in task-ant-colony-optimisation",
        "密码要用 bcrypt 存，令牌有效期是 3600 秒",
        "docker run -u 1000:1000 -p8080:80 app",
        "Start mysql with docker run -p3306:3306, or find mysql and then use find -print",
        "After curl is installed use docker run -u app:staff",
        "PASSWORD_MIN_LENGTH=12 PASSWORD_RESET_TIMEOUT=259200 PASSWORD_HASHER=argon2id TOKEN_TTL=15m",
        "PASSWORD_REGEX=^[a-z]+$ API_KEY_HEADER=X-Api-Key test_password_reset_2FA password-Reset2.rs",
        "password = secrets.token_hex(16), password: <your 2nd password> or password=args[1]",
        "DB_PASSWORD: required\nAPI_PASSWORD: the one from the vault\npassword:\n  min: 123456",
    ] {
        let text = text.replace(" @", &format!(" {hash}"));
        assert_eq!(masked(&text), text);
    }
}

fn issued_token() -> impl Strategy<Value = String> {
    let prefixes =
        ["sk-ant-api03-", "ghp_", "github_pat_", "glpat-", "xoxb-", "sk-", "hf_", "AIza"];
    let prefixed = (select(prefixes.to_vec()), "[A-Za-z0-9]{30,90}")
        .prop_map(|(prefix, tail)| format!("{prefix}4{tail}2x"));
    let aws = "[A-Z2-7]{16}".prop_map(|tail| format!("{}{tail}", "AKIA"));
    let web = ("[A-Za-z0-9_-]{20}", "[A-Za-z0-9_-]{30}")
        .prop_map(|(part, signature)| format!("{0}{part}.{0}{part}.{signature}", "eyJ"));
    prop_oneof![prefixed, aws, web]
}

#[test]
fn a_token_that_is_joined_to_another_secret_is_masked_too() {
    let key = format!("-----BEGIN {}PRIVATE KEY", "Zq7xKw2R".repeat(3));
    let token = format!("{}_{}", "ghp", "passwordPRIVATE");
    assert_eq!(masked(format!("{key}{token} KEY")), "[masked][masked] KEY");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_token_is_masked_whatever_surrounds_it_and_nothing_else_is(
        before in "([a-j]{1,8} |用|😀|\n){0,6}[ (\"'：=用]",
        token in issued_token(),
        after in "[ )\"'，。,]([a-j]{1,8} |用|😀|\n){0,6}",
    ) {
        prop_assert_eq!(masked(format!("{before}{token}{after}")), format!("{before}{MASK}{after}"));
    }

    #[test]
    fn no_commit_hash_or_variable_is_masked(
        before in "(commit |fixed in |key: |at |提交)",
        value in "[0-9a-f]{7}|[0-9a-f]{40}|\\$[A-Z][A-Z0-9_]{2,30}|\\$\\{[A-Z_]{3,30}\\}",
    ) {
        let text = format!("{before}{value}.");
        prop_assert_eq!(masked(&text), text);
        if value.starts_with('$') {
            let text = format!("PASSWORD={value} TOKEN=\"{value}\" https://u:{value}@host");
            prop_assert_eq!(masked(&text), text);
        }
    }

    #[test]
    fn any_text_can_be_masked_and_a_second_time_changes_nothing(
        text in "(password|token|key|密码|是| is |://|[:=@/\"' \n.-]|-----BEGIN |-----END |PRIVATE KEY|ghp_|Zq7xKw2RZq7xKw2RZq7x|curl -u |é|😀){0,24}",
    ) {
        let once = masked(text);
        prop_assert_eq!(masked(&once), once);
    }
}
