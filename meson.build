project('cuctx', 'cpp', version: '0.1.0', license: 'MIT', default_options: ['cpp_std=c++17'], meson_version: '>= 1.0')

fs = import('fs')
cpp = meson.get_compiler('cpp')

nvcc = find_program('nvcc', dirs: ['/usr/local/cuda/bin'])
toolkit = fs.parent(fs.parent(run_command('readlink', '-f', nvcc.full_path(), check: true).stdout().strip()))
target = toolkit / 'targets' / (host_machine.cpu_family() == 'aarch64' ? 'sbsa-linux' : 'x86_64-linux')
if fs.is_dir(target)
  toolkit = target
endif
cuda_libraries = toolkit / (fs.is_dir(toolkit / 'lib64') ? 'lib64' : 'lib')

needs = [
  dependency('fmt', version: '>= 9'),
  dependency('threads'),
  cpp.find_library('cudart_static', dirs: [cuda_libraries]),
  cpp.find_library('dl'),
  cpp.find_library('rt'),
]
folders = [include_directories('include'), include_directories(toolkit / 'include', is_system: true)]

if get_option('compiled')
  cold = static_library('cuctx_compiled', 'src/cuctx.cpp', include_directories: folders, dependencies: needs, pic: true,
                        override_options: ['cpp_std=c++17'])
  cuctx_dep = declare_dependency(include_directories: folders, dependencies: needs, link_with: cold, compile_args: '-DCUCTX_SEPARATE')
else
  cuctx_dep = declare_dependency(include_directories: folders, dependencies: needs)
endif
meson.override_dependency('cuctx', cuctx_dep)

# The same files as CMake installs, so that either installation serves the users of both.
if not meson.is_subproject()
  install_subdir('include/cuctx', install_dir: 'include')
  install_data('cmake/cuctx-config.cmake', 'cmake/cuctx-config-version.cmake', 'cmake/cuctx-targets.cmake', 'src/cuctx.cpp',
               install_dir: 'share/cmake/cuctx')
  configure_file(input: 'cmake/cuctx.pc.in', output: 'cuctx.pc', install_dir: 'share/pkgconfig',
                 configuration: {'PROJECT_VERSION': meson.project_version(), 'CUDA_INCLUDE': toolkit / 'include',
                                 'CUDA_LIBRARIES': cuda_libraries})
endif
