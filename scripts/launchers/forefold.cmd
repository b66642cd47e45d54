@"%~dp0win32-x64\forefold.exe" %*
