project('cuctx', 'cpp', version: '0.1.0', license: 'MIT', default_options: ['cpp_std=c++17'], meson_version: '>= 1.0')

fs = import('fs')
cpp = meson.get_compiler('cpp')

nvcc = find_program('nvcc', dirs: ['/usr/local/cuda/bin'])
toolkit = run_command('bash', files('tools/toolkit'), nvcc.full_path(), check: true).stdout().strip()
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

# These are built only for a target that links them.
part = {'include_directories': folders, 'dependencies': needs, 'pic': true, 'override_options': ['cpp_std=c++17'],
        'build_by_default': false}
cold = static_library('cuctx_compiled', 'src/cuctx.cpp', kwargs: part)
compiled_dep = declare_dependency(include_directories: folders, dependencies: needs, link_with: cold, compile_args: '-DCUCTX_SEPARATE')

if get_option('all_launches')
  backtrace = cpp.find_library('backtrace', has_headers: 'backtrace.h', required: false)
  wrappers = static_library('cuctx_all_launches', 'src/all_launches.cpp', gnu_symbol_visibility: 'hidden',
                            cpp_args: '-DCUCTX_HAS_BACKTRACE=@0@'.format(backtrace.found().to_int()), kwargs: part)
  options = []
  foreach option : fs.read('src/all_launches/linker_options').split()
    options += '-Wl,' + option
  endforeach
  # A launch's line comes from its stack, in which a tail call would leave no frame.
  cuctx_dep = declare_dependency(link_with: wrappers, dependencies: [compiled_dep, backtrace], link_args: options,
                                 compile_args: ['-g', '-fno-optimize-sibling-calls'])
elif get_option('compiled')
  cuctx_dep = compiled_dep
else
  cuctx_dep = declare_dependency(include_directories: folders, dependencies: needs)
endif
meson.override_dependency('cuctx', cuctx_dep)

# The same files as CMake installs, so that either installation serves the users of both.
if not meson.is_subproject()
  install_subdir('include/cuctx', install_dir: 'include')
  install_data('cmake/cuctx-config.cmake', 'cmake/cuctx-config-version.cmake', 'cmake/cuctx-targets.cmake', 'src/cuctx.cpp',
               'src/all_launches.cpp', install_dir: 'share/cmake/cuctx')
  install_subdir('src/all_launches', install_dir: 'share/cmake/cuctx')
  install_subdir('src/library/stacks', install_dir: 'share/cmake/cuctx/library')
  configure_file(input: 'cmake/cuctx.pc.in', output: 'cuctx.pc', install_dir: 'share/pkgconfig',
                 configuration: {'PROJECT_VERSION': meson.project_version(), 'CUDA_INCLUDE': toolkit / 'include',
                                 'CUDA_LIBRARIES': cuda_libraries})
endif
