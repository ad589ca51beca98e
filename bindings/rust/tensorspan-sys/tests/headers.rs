//! Translates this crate's declarations into C assertions, and has the C compiler check them
//! against the headers. `TENSORSPAN_INCLUDE_PATH` lists the folders of those and of DLPack's.

use std::io::Write;
use std::process::{Command, Stdio};

const DECLARATIONS: &str = concat!(
    include_str!("../src/tensor.rs"),
    include_str!("../src/bridge.rs"),
    include_str!("../src/share.rs"),
    include_str!("../src/arrow.rs"),
    include_str!("../src/batch.rs"),
    include_str!("../src/call.rs"),
    include_str!("../src/push.rs"),
    include_str!("../src/tree.rs"),
    include_str!("../src/ffi.rs"),
    include_str!("../src/dlpack.rs"),
);

const INCLUDES: &str = "
#include <stddef.h>
#include <dlpack/dlpack.h>
#include <tensorspan_arrow.h>
#include <tensorspan_batch.h>
#include <tensorspan_call.h>
#include <tensorspan_ffi.h>
#include <tensorspan_push.h>
#include <tensorspan_share.h>
#include <tensorspan_tree.h>
";

const PRELUDE: &str = "
typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;
typedef int32_t i32; typedef int64_t i64; typedef double f64;
typedef char c_char; typedef void c_void;
typedef struct DLManagedTensorVersioned DLManagedTensorVersioned;
typedef struct ArrowSchema ArrowSchema; typedef struct ArrowArray ArrowArray;
#define SAME(a, b) __builtin_types_compatible_p(__typeof__(a), __typeof__(b))
";

/// Splits at the commas outside parentheses.
fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    list.split(move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    })
    .map(str::trim)
    .filter(|item| !item.is_empty())
}

/// The C type for the `(a: A, B) -> R` of a Rust function.
fn c_function(signature: &str) -> String {
    let (parameters, result) = signature[1..].rsplit_once(')').unwrap();
    let result = result.trim().strip_prefix("->").unwrap_or("void");
    let mut parameters: Vec<_> = split_list(parameters)
        .map(|parameter| c_type(parameter.rsplit(": ").next().unwrap()))
        .collect();
    if parameters.is_empty() {
        parameters.push("void".into());
    }
    format!("__typeof__({} ({}))", c_type(result), parameters.join(","))
}

fn c_type(rust: &str) -> String {
    let rust = rust.trim();
    if let Some(target) = rust.strip_prefix("*const ") {
        format!("__typeof__({} const *)", c_type(target))
    } else if let Some(target) = rust.strip_prefix("*mut ") {
        format!("__typeof__({} *)", c_type(target))
    } else if let Some((_, signature)) = rust.split_once("unsafe extern \"C\" fn") {
        let signature = signature.trim_end_matches(['>', ',', ' ']);
        format!("__typeof__({} *)", c_function(signature))
    } else if let Some((item, count)) = rust.trim_matches(['[', ']']).split_once(';') {
        format!("__typeof__({}[{count}])", c_type(item))
    } else {
        rust.into()
    }
}

fn require(name: &str, condition: String) -> String {
    format!("_Static_assert({condition}, \"mismatch: {name}\");\n")
}

/// A `repr(C)` struct has the layout of a C struct with the same fields, so that one is compared.
fn check_struct(name: &str, body: &str) -> String {
    let (mut members, mut checks) = (String::new(), String::new());
    for field in body.split("pub ").skip(1) {
        let (field, rust) = field.split_once(':').unwrap();
        let field = field.trim_start_matches("r#");
        let c = c_type(rust.trim().trim_end_matches(','));
        members += &format!("{c} {field}; ");
        checks += &require(
            &format!("{name}.{field}"),
            format!(
                "offsetof({name}, {field}) == offsetof(struct rust_{name}, {field}) \
                 && SAME((({name} *)0)->{field}, {c})"
            ),
        );
    }
    let size = require(
        name,
        format!("sizeof({name}) == sizeof(struct rust_{name})"),
    );
    format!("struct rust_{name} {{ {members} }};\n{checks}{size}")
}

fn assertions(source: &str) -> String {
    let source = source.split_whitespace().collect::<Vec<_>>().join(" ");
    let items = |keyword: &'static str, middle: char, end: char| {
        source.split(keyword).skip(1).map(move |rest| {
            let item = rest.split(end).next().unwrap();
            let (name, body) = item.split_once(middle).unwrap();
            (name.trim(), body.trim())
        })
    };
    let mut c = format!("{INCLUDES}{PRELUDE}");
    for (name, body) in items("pub const ", ':', ';') {
        let value = body.split_once('=').unwrap().1.replace('_', "");
        c += &require(name, format!("{name} == ({value})"));
    }
    for (name, body) in items("pub type ", '=', ';') {
        c += &require(name, format!("SAME({name}, {})", c_type(body)));
    }
    for (name, body) in items("pub struct ", '{', '}') {
        c += &check_struct(name, body);
    }
    for (name, body) in items("pub fn ", '(', ';') {
        let function = c_function(&format!("({body}"));
        c += &require(name, format!("SAME({name}, {function})"));
    }
    c
}

/// The compiler's output, or its complaints.
fn compile(source: &str, flags: &[&str]) -> Result<String, String> {
    let folders = std::env::var_os("TENSORSPAN_INCLUDE_PATH").unwrap_or_default();
    let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()))
        .env("CPATH", folders)
        .args(flags)
        .args(["-x", "c", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = compiler.stdin.take().unwrap();
    input.write_all(source.as_bytes()).unwrap();
    drop(input);
    let output = compiler.wait_with_output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}

#[test]
fn layouts_constants_and_prototypes_match_the_headers() {
    assert_eq!(
        DECLARATIONS.matches("#[repr(C)]").count(),
        DECLARATIONS.matches("pub struct ").count()
    );
    if let Err(complaints) = compile(&assertions(DECLARATIONS), &["-fsyntax-only"]) {
        panic!("{complaints}");
    }
}

#[test]
fn a_wrong_declaration_is_noticed() {
    for (right, wrong, name) in [
        ("TIMEOUT: i32 = 10", "TIMEOUT: i32 = 9", "TSPAN_TIMEOUT"),
        ("pub nbytes: i64", "pub nbytes: u64", "tspan_info.nbytes"),
        ("pub alignment: i32,", "", "tspan_request.dtype"),
        ("collect(wait: i32)", "collect(wait: i64)", "tspan_collect"),
    ] {
        let source = assertions(&DECLARATIONS.replace(right, wrong));
        let complaints = compile(&source, &["-fsyntax-only"]).unwrap_err();
        assert!(complaints.contains(&format!("mismatch: {name}")), "{name}");
    }
}

#[test]
fn everything_in_the_headers_is_declared() {
    fn names(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| word.starts_with("tspan_") || word.starts_with("TSPAN_"))
    }
    let headers = compile(INCLUDES, &["-E", "-P", "-dD"]).unwrap();
    let mut missing: Vec<_> = names(&headers)
        .filter(|name| !names(DECLARATIONS).any(|declared| declared == *name))
        .collect();
    missing.sort_unstable();
    missing.dedup();
    // An attribute, and the symbol that a plugin defines.
    assert_eq!(missing, ["TSPAN_API", "tspan_bridge_entry"]);
}
