//! The images that `e2e/packaging/build-images.sh` made from the Dockerfile.

use std::path::Path;

use e2e::host::programs::built;

use crate::support::{Image, Packages, Registry, assert_isolated, path_from};
use crate::xpkg::{function_answers, provider_makes_a_key};

const SIZE_LIMIT: u64 = 30_000_000;

async fn small_image_of(package: &Path) -> Image {
    assert_isolated();
    let registry = Registry::start().await;
    let image = registry.pull(&registry.push(package, "v0.1.0"));
    let size = image.size();
    println!("{} unpacks to {size} bytes", package.display());
    assert!(size <= SIZE_LIMIT);
    image
}

#[tokio::test]
#[ignore = "needs buildah, root and release builds: make test-image"]
async fn the_providers_image_is_small_and_works_with_no_arguments() {
    let image = path_from("RELEASE_DIR").join("provider.tar");
    let packages = Packages::around(&image, &built("function-connection-secret"));
    provider_makes_a_key(&small_image_of(&packages.provider).await, &[], "127.0.0.1:8080").await;
}

#[tokio::test]
#[ignore = "needs buildah, root and release builds: make test-image"]
async fn the_functions_image_is_small_and_works_with_no_arguments() {
    let image = path_from("RELEASE_DIR").join("function.tar");
    let packages = Packages::around(&built("provider-sakey"), &image);
    function_answers(&small_image_of(&packages.function).await, &[], "127.0.0.1:9443").await;
}
