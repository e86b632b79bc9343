cmake_minimum_required(VERSION 3.20.6...3.28)

project(NeuralAnatomy)

# The project has no public address yet. Set it here and in NeuralAnatomy.json before publishing.
set(EXTENSION_HOMEPAGE "https://example.org/NeuralAnatomy")
set(EXTENSION_CONTRIBUTORS "The NeuralAnatomy project")
set(EXTENSION_DESCRIPTION "Unfold ribs or vessels in a CT into one flat image, and design printable cranial implants. Research software, not a medical device.")
set(EXTENSION_ICONURL "https://example.org/NeuralAnatomy/Resources/NeuralAnatomy.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/NeuralAnatomy/Resources/Screenshots/neural-unfolding.png https://example.org/NeuralAnatomy/Resources/Screenshots/skull-rearrange.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(Common)
add_subdirectory(NeuralUnfolding)
add_subdirectory(SkullRearrange)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
