//! Finds the installed libraries. They are linked as shared ones, so that a process has one core
//! even when it also loads the Python package.

use std::{env, path::PathBuf, process::ExitCode};

fn link_from(folder: PathBuf) -> Result<(), String> {
    for name in ["tensorspan_ffi", "tensorspan"] {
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
                    "{error}\nInstall the tensorspan C library, and then set TENSORSPAN_LIB_DIR \
                     to its lib folder or PKG_CONFIG_PATH to its lib/pkgconfig folder."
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
    println!("cargo:rerun-if-env-changed=TENSORSPAN_LIB_DIR");
    let linked = match env::var_os("TENSORSPAN_LIB_DIR") {
        Some(folder) if !folder.is_empty() => link_from(folder.into()),
        _ => link_by_pkg_config(),
    };
    match linked {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}
