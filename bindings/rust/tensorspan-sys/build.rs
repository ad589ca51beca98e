//! Finds the libraries, or builds them. They are always linked as shared ones, so that a process
//! has one core even when it also loads the Python package.

mod vendor;

use std::{env, ffi::OsString, path::Path, process::ExitCode};

const LIBRARIES: [&str; 2] = ["tensorspan_ffi", "tensorspan"];

/// An environment variable that the build depends on, unless it is empty.
fn setting(name: &str) -> Option<OsString> {
    println!("cargo:rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}

fn link_from(folder: &Path) -> Result<(), String> {
    for name in LIBRARIES {
        if !folder.is_absolute() || !folder.join(format!("lib{name}.so")).exists() {
            return Err(format!(
                "TENSORSPAN_LIB_DIR is {folder:?}; it must be the absolute path of the folder \
                 that holds lib{name}.so"
            ));
        }
        println!("cargo:rustc-link-lib=dylib={name}");
    }
    println!("cargo:rustc-link-search=native={}", folder.display());
    Ok(())
}

fn link_by_pkg_config() -> Result<(), String> {
    for package in ["tensorspan-ffi", "tensorspan"] {
        pkg_config::Config::new()
            .range_version("1.1".."2")
            .statik(false)
            .probe(package)
            .map_err(|error| {
                format!(
                    "{error}\nTurn on the feature `vendored`, which builds the tensorspan C \
                     library. Or install that, and set TENSORSPAN_LIB_DIR to its lib folder or \
                     PKG_CONFIG_PATH to its lib/pkgconfig folder."
                )
            })?;
    }
    Ok(())
}

fn main() -> ExitCode {
    // Documentation and lint runs link nothing, so they need no library.
    for variable in ["DOCS_RS", "CLIPPY_ARGS"] {
        println!("cargo:rerun-if-env-changed={variable}");
        if env::var_os(variable).is_some() {
            return ExitCode::SUCCESS;
        }
    }
    let linked = match setting("TENSORSPAN_LIB_DIR") {
        Some(folder) => link_from(folder.as_ref()),
        None if cfg!(feature = "vendored") => vendor::build().and_then(|stubs| link_from(&stubs)),
        None => link_by_pkg_config(),
    };
    match linked {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}
