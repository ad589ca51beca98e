//! The `vendored` feature: builds the libraries and bridges from the repository's sources.
//!
//! A dependency cannot give a program an rpath, and a static core would be a second one beside the
//! Python package's. So the program is linked against stubs whose SONAME is the absolute path of
//! the real library. The loader opens that path, and from then on knows the library by its own
//! SONAME too, so whatever else needs `libtensorspan.so.1` gets the same one.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs, process::Command};

use crate::{setting, LIBRARIES};

/// What the libraries are built from, in the repository.
const SOURCES: [&str; 7] = [
    "CMakeLists.txt",
    "abi",
    "bindings/ffi",
    "bridges",
    "cmake",
    "common",
    "core",
];

fn run(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().to_owned();
    match command.stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!(
            "{program:?} failed ({status}); its own words are above"
        )),
        Err(error) => Err(format!(
            "cannot run {program:?}: {error}; the feature `vendored` needs CMake, a C compiler \
             and libffi's development package"
        )),
    }
}

fn io_failure(path: &Path) -> impl FnOnce(std::io::Error) -> String + '_ {
    move |error| format!("{path:?}: {error}")
}

fn define(name: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut option = OsString::from(format!("-D{name}="));
    option.push(value);
    option
}

fn install(root: &Path, build: &Path, prefix: &Path) -> Result<(), String> {
    let mut cmake = Command::new(setting("CMAKE").unwrap_or("cmake".into()));
    cmake.args([define("PREFIX", prefix), define("BUILD", build)]);
    cmake.arg(define(
        "OPTIONS",
        setting("TENSORSPAN_CMAKE_OPTIONS").unwrap_or_default(),
    ));
    cmake.envs(env::var_os("NUM_JOBS").map(|jobs| ("CMAKE_BUILD_PARALLEL_LEVEL", jobs)));
    run(cmake.arg("-P").arg(root.join("cmake/Vendor.cmake")))?;

    let missing = prefix.join("missing.txt");
    for line in fs::read_to_string(&missing)
        .map_err(io_failure(&missing))?
        .lines()
    {
        println!("cargo:warning={line}");
    }
    Ok(())
}

/// An empty C function for each one that this crate declares of a library.
fn stub_source(library: &str) -> Result<String, String> {
    let (folder, mut source) = (Path::new("src"), String::new());
    for file in fs::read_dir(folder).map_err(io_failure(folder))? {
        let path = file.map_err(io_failure(folder))?.path();
        let text = fs::read_to_string(&path).map_err(io_failure(&path))?;
        for name in text
            .split("pub fn ")
            .skip(1)
            .filter_map(|rest| rest.split('(').next())
        {
            if name.starts_with("tspan_ffi_") == library.ends_with("_ffi") {
                source += &format!("void {name}(void) {{}}\n");
            }
        }
    }
    Ok(source)
}

fn write_stub(library: &str, prefix: &Path, folder: &Path) -> Result<(), String> {
    let real = prefix.join(format!(
        "lib/lib{library}.so.{}",
        env!("CARGO_PKG_VERSION_MAJOR")
    ));
    if !real.exists() {
        return Err(format!(
            "{real:?} was not built; install libffi's development package, and run `cargo clean`"
        ));
    }
    let source = folder.join(format!("{library}.c"));
    fs::write(&source, stub_source(library)?).map_err(io_failure(&source))?;
    // CC may be a command with arguments, as "ccache gcc" is.
    let compiler = setting("CC")
        .unwrap_or("cc".into())
        .to_string_lossy()
        .into_owned();
    let mut words = compiler.split_whitespace();
    run(Command::new(words.next().unwrap_or("cc"))
        .args(words)
        .args(["-shared", "-nostdlib", "-Xlinker", "-soname", "-Xlinker"])
        .args([&real, &source])
        .arg("-o")
        .arg(folder.join(format!("lib{library}.so"))))
}

/// Builds and installs everything, and gives the folder of the stubs.
pub fn build() -> Result<PathBuf, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3);
    let root = root
        .filter(|root| root.join("cmake/Vendor.cmake").exists())
        .ok_or(
            "the feature `vendored` needs the whole repository; depend on it with `git` or `path`",
        )?;
    for source in SOURCES {
        println!("cargo:rerun-if-changed={}", root.join(source).display());
    }
    println!("cargo:rerun-if-changed=src");

    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo has not set OUT_DIR")?);
    let prefix = setting("TENSORSPAN_VENDOR_DIR").map_or_else(|| out.join("prefix"), PathBuf::from);
    if !prefix.is_absolute() {
        return Err(format!(
            "TENSORSPAN_VENDOR_DIR is {prefix:?}; it must be an absolute path"
        ));
    }
    install(root, &out.join("build"), &prefix)?;

    let stubs = out.join("stubs");
    fs::create_dir_all(&stubs).map_err(io_failure(&stubs))?;
    LIBRARIES
        .iter()
        .try_for_each(|library| write_stub(library, &prefix, &stubs))?;
    Ok(stubs)
}
