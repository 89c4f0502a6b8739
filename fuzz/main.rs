//! libFuzzer on the target that `FUZZ_TARGET` names. Without that variable it lists the targets.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs, process};

use leveret_parsers::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0)
    };
    Target::named(&name).expect("FUZZ_TARGET names a target")
});

/// Into the folder `corpus`, which libFuzzer reads next.
fn write_seeds() {
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).expect("the folder `corpus` is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    TARGET.run(input);
});
