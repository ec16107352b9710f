use std::{fs, path::Path};

use strum::IntoEnumIterator;

use super::Target;

#[test]
fn every_seed_is_accepted_and_no_finding_fails_again() {
    let findings = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/findings");
    for target in Target::iter() {
        let seeds = target.seeds();
        assert!(!seeds.is_empty(), "{target} has no seeds");
        for seed in seeds {
            assert!(target.run(&seed), "{target} refuses {}", String::from_utf8_lossy(&seed));
        }

        let Ok(files) = fs::read_dir(findings.join(target.to_string())) else { continue };
        for file in files {
            let path = file.unwrap().path();
            println!("{}", path.display());
            target.run(&fs::read(path).unwrap());
        }
    }
}
